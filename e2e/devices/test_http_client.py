"""The HTTP client of tb-mqtt-client."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from plant import Inbox, unique
from tb_device_http import TBHTTPDevice, TBProvisionFailure

from harness import eventually


@pytest.fixture
def client(millrace, device):
    return TBHTTPDevice(millrace.url, device.token, chunk_size=4096)


def test_the_link_is_tested(millrace, client):
    assert client.test_connection()
    assert not TBHTTPDevice(millrace.url, "no-such-token").test_connection()


def test_telemetry_is_activity_but_no_connection(device, client):
    then = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=10)
    client.send_telemetry({"rpm": 1450}, then, queued=False)
    eventually("the point is stored", lambda: device.history("rpm") == [(then.timestamp() * 1000, 1450)])
    device.await_attributes("SERVER", active=True)
    assert "lastConnectTime" not in device.attributes("SERVER")


def test_attributes_are_published_and_requested(device, client):
    device.set_attributes("SHARED", maxRpm=1500)
    client.send_attributes({"model": "P-200"})
    assert client.request_attributes(["model"], ["maxRpm"]) == {
        "client": {"model": "P-200"},
        "shared": {"maxRpm": 1500},
    }
    assert device.attributes("CLIENT") == {"model": "P-200"}


def test_shared_attributes_are_polled(device, client):
    pushes = Inbox()

    def take_one(update):
        client.unsubscribe("attributes")
        pushes(update)

    client.subscribe("attributes", take_one)
    # Nothing tells when the poll has begun, and a change before that is not sent.
    eventually("a change is pushed", lambda: device.set_attributes("SHARED", maxRpm=1500) or not pushes.empty())
    assert pushes.next() == ({"maxRpm": 1500},)


def test_rpc_is_polled_and_answered(device, client):
    def answer_one(call):
        client.unsubscribe("rpc")
        client.send_rpc(call["method"], {"doubled": 2 * call["params"]}, call["id"])

    client.subscribe("rpc", answer_one)
    assert device.rpc("twoway", "double", 21) == {"method": "double", "params": {"doubled": 42}}


def test_provisioning(plant):
    (profile, key, secret), name = plant.add_provisioning_profile(), unique("meter")
    with pytest.raises(TBProvisionFailure, match="NOT_FOUND"):
        TBHTTPDevice.provision(plant.millrace.url, name, key, "wrong")
    TBHTTPDevice.provision(plant.millrace.url, name, key, secret).send_attributes({"phases": 3})
    device = plant.await_device(name)
    device.await_attributes("CLIENT", phases=3)
    assert device.read()["type"] == profile


def test_firmware_is_downloaded_with_an_empty_last_chunk(device, client, firmware):
    title = device.assign_firmware("1.10", firmware)
    client.get_firmware_update()
    assert Path(title).read_bytes() == firmware
