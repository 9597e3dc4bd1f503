"""The gateway client of tb-mqtt-client."""

import time

import pytest
from plant import Inbox, unique
from tb_gateway_mqtt import TBGatewayMqttClient

from harness import eventually


@pytest.fixture
def gateway(plant, connect):
    return connect(plant.add_device("gateway", additionalInfo={"gateway": True}).token, TBGatewayMqttClient)


@pytest.fixture
def name():
    return unique("meter")


@pytest.fixture
def meter(plant, gateway, name):
    gateway.gw_connect_device(name, "Energy meter").get()
    device = plant.await_device(name)
    device.await_attributes("SERVER", active=True)
    return device


def test_a_device_connects_reports_and_disconnects(gateway, meter, name):
    assert meter.read()["type"] == "Energy meter"
    ts = int(time.time() - 600) * 1000
    gateway.gw_send_telemetry(name, [{"ts": ts, "values": {"kwh": 1.5}}, {"ts": ts + 1, "values": {"kwh": 2}}])
    gateway.gw_send_attributes(name, {"phases": 3})
    eventually("the history is whole", lambda: meter.history("kwh") == [(ts, 1.5), (ts + 1, 2)])
    meter.await_attributes("CLIENT", phases=3)
    gateway.gw_disconnect_device(name)
    meter.await_disconnect()


def test_telemetry_alone_registers_a_device(plant, gateway, name):
    gateway.gw_send_telemetry(name, {"kwh": 3})
    device = plant.await_device(name)
    device.await_latest(kwh=3)
    device.await_attributes("SERVER", active=True)


def test_attributes_are_pushed_and_requested(gateway, meter, name):
    pushes, answers = Inbox(), Inbox()
    gateway.gw_subscribe_to_all_device_attributes(name, pushes)
    meter.set_attributes("SHARED", tariff="night", limit=16)
    assert pushes.next() == ({"device": name, "data": {"tariff": "night", "limit": 16}},)

    gateway.gw_request_shared_attributes(name, ["tariff", "limit"], answers)
    assert answers.next() == ({"id": 1, "device": name, "values": {"tariff": "night", "limit": 16}}, None)
    gateway.gw_send_attributes(name, {"phases": 3})
    meter.await_attributes("CLIENT", phases=3)
    gateway.gw_request_client_attributes(name, ["phases"], answers)
    assert answers.next() == ({"id": 2, "device": name, "value": 3}, None)


def test_rpc(gateway, meter, name):
    def echo(_, call):
        request = call["data"]
        gateway.gw_send_rpc_reply(call["device"], request["id"], {call["device"]: request["params"]})

    gateway.gw_set_server_side_rpc_request_handler(echo)
    assert meter.rpc("twoway", "echo", [1, 2]) == {name: [1, 2]}
    assert meter.await_rpc(meter.rpc("twoway", "echo", 3, persistent=True), "SUCCESSFUL")["response"] == {name: 3}


def test_claiming(plant, gateway, meter, name):
    customer, user = plant.add_customer()
    gateway.gw_claim(name, "on the label", 60_000).get()
    user.claim(name, "on the label")
    assert meter.read()["customerId"]["id"] == customer
