import random

import pytest
import sdk_utils
from plant import HOST, Plant
from tb_device_mqtt import TBDeviceMqttClient

from harness import eventually


@pytest.fixture(scope="session")
def plant(millrace):
    return Plant(millrace)


@pytest.fixture
def device(plant):
    return plant.add_device("pump")


@pytest.fixture
def connect(millrace):
    """Connects an MQTT client, whose subscriptions are in place once it has been told its limits."""
    clients = []

    def connected(username, kind=TBDeviceMqttClient, on_rpc=None, **options):
        client = kind(HOST, millrace.mqtt_port, username, **options)
        clients.append(client)
        client.set_server_side_rpc_request_handler(on_rpc)
        client.connect()
        eventually("the client has its limits", lambda: client.rate_limits_received)
        return client

    yield connected
    for client in clients:
        client.disconnect()
        client.stop()


@pytest.fixture
def firmware(monkeypatch, tmp_path):
    """An image. The clients save theirs in the working directory, and fail a third of good checksums on purpose."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sdk_utils, "randint", min)
    return random.Random(1).randbytes(3 * 4096)
