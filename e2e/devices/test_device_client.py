"""The device client of tb-mqtt-client."""

import time
from pathlib import Path

from plant import HOST, Inbox, unique
from tb_device_mqtt import TBDeviceMqttClient, TBPublishInfo

from harness import eventually

SUCCESS = TBPublishInfo.TB_ERR_SUCCESS


def test_telemetry_keeps_its_types_and_times(device, connect):
    client, ts = connect(device.token), int(time.time() - 600) * 1000
    values = {"rpm": 1450, "bar": 2.5, "running": True, "serial": "007", "axes": {"x": [1, 2]}}
    assert client.send_telemetry(values).get() == SUCCESS
    device.await_latest(**values)

    # This is more than the client puts into one message.
    points = [(ts + step, step) for step in range(100)]
    client.max_payload_size = 1000
    assert client.send_telemetry([{"ts": at, "values": {"level": level}} for at, level in points]).get() == SUCCESS
    eventually("the history is whole", lambda: device.history("level") == points)


def test_attributes_are_published_and_requested(device, connect):
    device.set_attributes("SHARED", maxRpm=1500, schedule={"start": "06:00"})
    device.set_attributes("SERVER", cost=12)
    client, answers = connect(device.token), Inbox()
    client.send_attributes({"model": "P-200", "stages": 3})

    client.request_attributes(["model"], ["maxRpm", "cost"], answers)
    assert answers.next() == ({"client": {"model": "P-200"}, "shared": {"maxRpm": 1500}}, None)
    client.request_attributes(callback=answers)
    everything = {"client": {"model": "P-200", "stages": 3}, "shared": {"maxRpm": 1500, "schedule": {"start": "06:00"}}}
    assert answers.next() == (everything, None)
    assert device.attributes("CLIENT") == everything["client"]


def test_shared_attributes_are_pushed(device, connect):
    pushes = Inbox()
    connect(device.token).subscribe_to_all_attributes(pushes)
    device.set_attributes("SERVER", cost=12)
    device.set_attributes("SHARED", maxRpm=1500)
    assert pushes.next() == ({"maxRpm": 1500}, None)
    device.delete_shared("maxRpm")
    assert pushes.next() == ({"deleted": ["maxRpm"]}, None)


def test_one_way_rpc(device, connect):
    calls = Inbox()
    connect(device.token, on_rpc=calls)
    assert device.rpc("oneway", "stop", {"after": 5}) is None
    assert calls.next()[1] == {"method": "stop", "params": {"after": 5}}


def test_two_way_rpc(device, connect):
    client = connect(device.token, on_rpc=lambda id, call: client.send_rpc_reply(id, {"doubled": 2 * call["params"]}))
    assert [device.rpc("twoway", "double", number) for number in (4, 21)] == [{"doubled": 8}, {"doubled": 42}]


def test_a_persistent_rpc_waits_for_the_device(device, connect):
    call, calls = device.rpc("twoway", "calibrate", {"offset": 0.5}, persistent=True), Inbox()
    device.await_rpc(call, "QUEUED")
    client = connect(device.token, on_rpc=calls)
    request_id, request = calls.next()
    assert request == {"method": "calibrate", "params": {"offset": 0.5}}
    device.await_rpc(call, "DELIVERED")
    client.send_rpc_reply(request_id, {"done": True})
    assert device.await_rpc(call, "SUCCESSFUL")["response"] == {"done": True}


def test_activity_follows_the_client(device, connect):
    client = connect(device.token)
    device.await_attributes("SERVER", active=True)
    client.disconnect()
    device.await_disconnect()
    assert device.read()["active"]

    device.set_attributes("SERVER", inactivityTimeout=500)
    device.await_attributes("SERVER", active=False)
    times = device.attributes("SERVER")
    assert times["lastConnectTime"] <= times["lastActivityTime"] <= times["inactivityAlarmTime"] - 500
    assert not device.read()["active"]


def test_provisioning_gives_a_token(plant, connect):
    (profile, key, secret), name = plant.add_provisioning_profile(), unique("meter")
    port = plant.millrace.mqtt_port
    assert TBDeviceMqttClient.provision(HOST, key, "wrong", port, name) is None
    credentials = TBDeviceMqttClient.provision(HOST, key, secret, port, name)
    connect(credentials["credentialsValue"]).send_telemetry({"kwh": 7})
    device = plant.await_device(name)
    device.await_latest(kwh=7)
    assert device.read()["type"] == profile


def test_provisioning_takes_basic_credentials(plant, connect):
    (_, key, secret), name = plant.add_provisioning_profile(), unique("meter")
    login = {"username": unique("user"), "password": "hunter2"}
    credentials = TBDeviceMqttClient.provision(HOST, key, secret, plant.millrace.mqtt_port, name, **login)
    assert credentials["credentialsValue"]["userName"] == login["username"]
    connect(**login).send_telemetry({"kwh": 8})
    plant.await_device(name).await_latest(kwh=8)


def test_claiming(plant, device, connect):
    customer, user = plant.add_customer()
    assert connect(device.token).claim("on the label").get() == SUCCESS
    user.claim(device.read()["name"], "on the label")
    assert device.read()["customerId"]["id"] == customer


def test_announced_firmware_is_downloaded_whole(device, connect, firmware):
    connect(device.token)
    title = device.assign_firmware("1.10", firmware)
    device.await_latest(fw_state="UPDATED", current_fw_title=title, current_fw_version="1.10")
    assert Path(title).read_bytes() == firmware


def test_missed_firmware_is_downloaded_in_chunks(device, connect, firmware):
    title = device.assign_firmware("2.0", firmware)
    connect(device.token, chunk_size=5000).get_firmware_update()
    device.await_latest(fw_state="UPDATED", current_fw_title=title)
    assert Path(title).read_bytes() == firmware
