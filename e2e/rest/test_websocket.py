import json
from contextlib import contextmanager

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from .support import NOON

PATIENCE = 30
GROUPS = {
    "TIMESERIES": "tsSubCmds",
    "ATTRIBUTES": "attrSubCmds",
    "TIMESERIES_HISTORY": "historyCmds",
    "ENTITY_DATA": "entityDataCmds",
    "ENTITY_COUNT": "entityCountCmds",
    "ALARM_DATA": "alarmDataCmds",
    "ALARM_COUNT": "alarmCountCmds",
}
PUMPS = {"entityFilter": {"type": "deviceType", "deviceTypes": ["pump"]}, "pageLink": {"page": 0, "pageSize": 10}}


def open_socket(client, path):
    return connect(client.base_url.replace("http", "ws") + path, proxy=None, open_timeout=PATIENCE)


@pytest.fixture(params=["current path", "older path"])
def subscribe(request):
    """Sends a command in the way of that path, and gives the function that waits for the next reply."""

    @contextmanager
    def subscribe(client, type, **command):
        command["cmdId"], token = 7, client.get_token()
        if request.param == "older path":
            path, frame = f"/api/ws/plugins/telemetry?token={token}", {GROUPS[type]: [command]}
        else:
            path, frame = "/api/ws", {"authCmd": {"cmdId": 0, "token": token}, "cmds": [{"type": type, **command}]}
        with open_socket(client, path) as socket:
            socket.send(json.dumps(frame))
            yield lambda: json.loads(socket.recv(PATIENCE))

    return subscribe


def of(entity):
    return {"entityType": entity.id.entity_type, "entityId": entity.id.id}


def test_latest_values_then_a_devices_report(admin, pump, subscribe):
    admin.write(pump, NOON, rpm=1450)
    with subscribe(admin, "TIMESERIES", **of(pump), scope="LATEST_TELEMETRY") as reply:
        first = {"data": {"rpm": [[NOON, "1450"]]}, "latestValues": {"rpm": NOON}}
        assert reply() == {"subscriptionId": 7, "errorCode": 0, "errorMsg": None, **first}
        admin.report(pump, "telemetry", {"ts": NOON + 1, "values": {"rpm": 1460.0}})
        assert reply()["data"] == {"rpm": [[NOON + 1, "1460.0"]]}


def test_attributes(admin, pump, subscribe):
    admin.save_device_attributes(pump.id, "SHARED_SCOPE", {"maxRpm": 1500})
    with subscribe(admin, "ATTRIBUTES", **of(pump), scope="SHARED_SCOPE") as reply:
        assert reply()["data"]["maxRpm"][0][1] == "1500"
        admin.save_device_attributes(pump.id, "SHARED_SCOPE", {"maxRpm": 1600})
        assert reply()["data"]["maxRpm"][0][1] == "1600"


def test_history(admin, pump, subscribe):
    admin.write(pump, NOON, rpm=10)
    admin.write(pump, NOON + 1, rpm=15)
    window = {"keys": "rpm", "startTs": NOON, "endTs": NOON + 1000, "interval": 1000, "agg": "AVG"}
    with subscribe(admin, "TIMESERIES_HISTORY", **of(pump), **window) as reply:
        assert reply()["data"] == {"rpm": [[NOON + 500, "12.5"]]}


def test_entity_data(admin, pump, subscribe):
    with subscribe(admin, "ENTITY_COUNT", query=PUMPS) as reply:
        assert reply().items() >= {"cmdId": 7, "cmdUpdateType": "COUNT_DATA", "count": 1}.items()
    keys = [{"type": "TIME_SERIES", "key": "rpm"}]
    with subscribe(admin, "ENTITY_DATA", query={**PUMPS, "latestValues": keys}, latestCmd={"keys": keys}) as reply:
        assert [row["entityId"]["id"] for row in reply()["data"]["data"]] == [pump.id.id]
        admin.write(pump, NOON, rpm=1450)
        change = reply()["update"][0]["latest"]["TIME_SERIES"]["rpm"]
        assert (change["ts"], change["value"]) == (NOON, "1450")


def test_alarms(admin, pump, subscribe):
    with subscribe(admin, "ALARM_DATA", query=PUMPS) as page, subscribe(admin, "ALARM_COUNT", query={}) as count:
        assert (page()["data"]["data"], count()["count"]) == ([], 0)
        admin.add_alarm(pump)
        assert (page()["data"]["data"][0]["type"], count()["count"]) == ("Overheat", 1)


def test_what_is_not_the_callers_is_refused(admin, pump, customer_user, subscribe):
    admin.write(pump, NOON, rpm=1450)
    with subscribe(customer_user, "TIMESERIES", **of(pump)) as reply:
        refusal = reply()
    assert refusal["errorCode"] == 3 and not refusal["data"]


def test_a_bad_token_closes_the_connection(admin):
    with open_socket(admin, "/api/ws") as socket, pytest.raises(ConnectionClosed) as closed:
        socket.send(json.dumps({"authCmd": {"cmdId": 0, "token": "nonsense"}}))
        socket.recv(PATIENCE)
    assert closed.value.rcvd.code == 1007
