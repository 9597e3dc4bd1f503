"""thingsboard-gateway as a process, between Millrace and sensors on a Mosquitto."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client
from plant import HOST, Inbox, unique

from harness import eventually

MAPPING = {
    "topicFilter": "sensor/+/data",
    "subscriptionQos": 1,
    "converter": {
        "type": "json",
        "deviceInfo": {
            "deviceNameExpressionSource": "message",
            "deviceNameExpression": "${name}",
            "deviceProfileExpressionSource": "message",
            "deviceProfileExpression": "${kind}",
        },
        "attributes": [{"type": "string", "key": "model", "value": "${model}"}],
        "timeseries": [{"type": "double", "key": "temperature", "value": "${celsius}"}],
    },
}
REQUESTS = {
    "attributeUpdates": [
        {
            "deviceNameFilter": ".*",
            "attributeFilter": "interval",
            "topicExpression": "sensor/${deviceName}/set/${attributeKey}",
            "valueExpression": "${attributeValue}",
        }
    ],
    "serverSideRpc": [
        {
            "type": "twoWay",
            "deviceNameFilter": ".*",
            "methodFilter": "double",
            "requestTopicExpression": "sensor/${deviceName}/request/${requestId}",
            "responseTopicExpression": "sensor/${deviceName}/response/${requestId}",
            "responseTimeout": 20_000,
            "valueExpression": "${params}",
        }
    ],
}


@contextmanager
def running(command, folder, **options):
    """Prints the output at the end, where pytest shows it if a test has failed."""
    with (folder / "output").open("w+") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, **options)
        try:
            yield
            assert process.poll() is None, f"{command} has ended"
        finally:
            process.kill()
            process.wait()
            print((folder / "output").read_text())


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@pytest.fixture(scope="module")
def broker_port(tmp_path_factory):
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    folder = tmp_path_factory.mktemp("mosquitto")
    (folder / "mosquitto.conf").write_text(f"listener {port} {HOST}\nallow_anonymous true\n")
    with running(["mosquitto", "-c", "mosquitto.conf"], folder):
        eventually("Mosquitto is up", lambda: listening(port))
        yield port


@pytest.fixture(scope="module")
def gateway(plant, broker_port, tmp_path_factory):
    device, folder = plant.add_device("gateway", additionalInfo={"gateway": True}), tmp_path_factory.mktemp("gateway")
    platform = {
        "host": HOST,
        "port": plant.millrace.mqtt_port,
        "security": {"type": "accessToken", "accessToken": device.token},
        "remoteConfiguration": False,
        "statistics": {"enable": False, "enableCustom": False},
    }
    files = {
        "tb_gateway.json": {
            "thingsboard": platform,
            "storage": {"type": "memory"},
            "connectors": [{"name": "sensors", "type": "mqtt", "configuration": "mqtt.json"}],
        },
        "mqtt.json": {
            "broker": {"host": HOST, "port": broker_port, "version": 5, "security": {"type": "anonymous"}},
            "mapping": [MAPPING],
            "requestsMapping": REQUESTS,
        },
        "logs.json": {
            "version": 1,
            "disable_existing_loggers": False,
            "handlers": {"console": {"class": "logging.StreamHandler"}},
            "root": {"level": "INFO", "handlers": ["console"]},
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    command = [sys.executable, "-B", Path(__file__).with_name("offline_gateway.py")]
    # Variables such as HOST would override the files.
    with running(command, folder, env={"TB_GW_CONFIG_DIR": str(folder)}):
        device.await_attributes("SERVER", active=True)
        yield device


class Sensor:
    """Speaks only to Mosquitto."""

    def __init__(self, port, kind):
        self.name, self.kind, self.settings = unique("sensor"), kind, Inbox()
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.message_callback_add("sensor/+/set/+", lambda _, __, m: self.settings(m.topic, m.payload))
        self.client.message_callback_add("sensor/+/request/+", self.double)
        self.client.connect(HOST, port)
        self.client.subscribe(f"sensor/{self.name}/#")
        self.client.loop_start()

    def double(self, client, _, request):
        reply = {"doubled": 2 * json.loads(request.payload)}
        client.publish(request.topic.replace("/request/", "/response/"), json.dumps(reply))

    def report(self, celsius):
        """The report is retained, as the gateway may not have subscribed yet."""
        report = {"name": self.name, "kind": self.kind, "model": "T-1000", "celsius": celsius}
        self.client.publish(f"sensor/{self.name}/data", json.dumps(report), qos=1, retain=True)


@pytest.fixture
def add_sensor(plant, gateway, broker_port):
    """Gives a sensor that has reported, and its device."""
    sensors = []

    def added(kind="Thermometer", celsius=21.5):
        sensor = Sensor(broker_port, kind)
        sensors.append(sensor)
        sensor.report(celsius)
        device = plant.await_device(sensor.name)
        device.await_latest(temperature=celsius)
        return sensor, device

    yield added
    for sensor in sensors:
        sensor.client.disconnect()
        sensor.client.loop_stop()


def test_devices_appear_with_their_type_and_data(gateway, add_sensor):
    for kind, celsius in (("Thermometer", 21.5), ("Kiln probe", 940.25)):
        sensor, device = add_sensor(kind, celsius)
        sensor.report(celsius + 1)
        device.await_latest(temperature=celsius + 1)
        device.await_attributes("CLIENT", model="T-1000")
        device.await_attributes("SERVER", active=True)
        assert [value for _, value in device.history("temperature")] == [celsius, celsius + 1]
        stored = device.read()
        assert (stored["type"], stored["additionalInfo"]["lastConnectedGateway"]) == (kind, gateway.id)


def test_an_rpc_reaches_the_sensor(add_sensor):
    _, device = add_sensor()
    assert device.rpc("twoway", "double", 21) == {"doubled": 42}


def test_a_shared_attribute_reaches_the_sensor(add_sensor):
    sensor, device = add_sensor()
    device.set_attributes("SHARED", interval=30)
    assert sensor.settings.next() == (f"sensor/{sensor.name}/set/interval", b"30")


def test_the_gateway_answers_its_own_rpc(gateway):
    assert gateway.rpc("twoway", "gateway_ping", {}) == {"code": 200, "resp": "pong"}


def test_nothing_that_the_gateway_sends_fails(plant, gateway, add_sensor):
    add_sensor()
    failed = plant.call("GET", "/workflow/traces", params={"status": "FAILED", "device": gateway.read()["name"]})
    assert failed["data"] == []
