import pytest
from tb_rest_client.models.models_ce import (
    AlarmCountQuery,
    AlarmDataPageLink,
    AlarmDataQuery,
    DeviceTypeFilter,
    EntityCountQuery,
    EntityDataPageLink,
    EntityDataQuery,
    EntityDataSortOrder,
    EntityKey,
    KeyFilter,
)

from .support import NOON, refused

PUMPS = DeviceTypeFilter(type="deviceType", device_types=["pump"], device_name_filter="")
NAME, RPM, SITE = EntityKey("ENTITY_FIELD", "name"), EntityKey("TIME_SERIES", "rpm"), EntityKey("ATTRIBUTE", "site")
FAST = KeyFilter(RPM, "NUMERIC", {"type": "NUMERIC", "operation": "GREATER", "value": {"defaultValue": 900}})


@pytest.fixture
def pumps(admin):
    pumps = [admin.add_device(f"pump-{n}") for n in range(3)]
    for pump, rpm in zip(pumps, (800, 950, 1450), strict=True):
        admin.write(pump, NOON, rpm=rpm)
    admin.save_device_attributes(pumps[2].id, "SERVER_SCOPE", {"site": "north"})
    admin.write(admin.add_device("fan-1", "fan"), NOON, rpm=3000)
    return pumps


def query(entity_filter=PUMPS, key_filters=(), by=NAME, direction="ASC"):
    link = EntityDataPageLink(page_size=10, page=0, sort_order=EntityDataSortOrder(by, direction))
    return EntityDataQuery(entity_filter, list(key_filters), link, [NAME], [RPM, SITE])


def found(client, *args, **options):
    page = client.find_entity_data_by_query(query(*args, **options))
    return [row.latest["ENTITY_FIELD"]["name"].value for row in page.data]


def test_filter_sort_and_count(admin, pumps):
    page = admin.find_entity_data_by_query(query(key_filters=[FAST], by=RPM, direction="DESC"))
    assert [row.entity_id.id for row in page.data] == [pumps[2].id.id, pumps[1].id.id]
    first, second = (row.latest for row in page.data)
    assert (first["TIME_SERIES"]["rpm"].ts, first["TIME_SERIES"]["rpm"].value) == (NOON, "1450")
    assert first["ATTRIBUTE"]["site"].value == "north"
    assert (second["ATTRIBUTE"]["site"].ts, second["ATTRIBUTE"]["site"].value) == (0, "")
    assert page.total_elements == admin.count_entities_by_query(EntityCountQuery(PUMPS, [FAST])) == 2


def test_entity_filters(admin, pumps):
    hall = admin.add_asset("hall")
    admin.relate(hall, pumps[1])
    below = {"rootEntity": hall.id, "direction": "FROM", "maxLevel": 1}
    for entity_filter, expected in [
        ({"type": "singleEntity", "singleEntity": hall.id}, ["hall"]),
        ({"type": "entityList", "entityType": "DEVICE", "entityList": [pumps[0].id.id]}, ["pump-0"]),
        ({"type": "entityName", "entityType": "DEVICE", "entityNameFilter": "FAN"}, ["fan-1"]),
        ({"type": "entityType", "entityType": "ASSET"}, ["hall"]),
        ({"type": "assetType", "assetTypes": ["hall"]}, ["hall"]),
        ({"type": "relationsQuery", **below}, ["pump-1"]),
        ({"type": "deviceSearchQuery", "relationType": "Contains", "deviceTypes": ["pump"], **below}, ["pump-1"]),
    ]:
        assert found(admin, entity_filter) == expected, entity_filter
    with refused(400, 31, "entityFilter"):
        found(admin, {"type": "guess"})


def test_customers_find_only_their_own(admin, pumps, customer, customer_user):
    admin.assign_device_to_customer(customer.id, pumps[1].id)
    assert found(customer_user) == ["pump-1"]


def test_keys(admin, pumps):
    keys = admin.find_available_entity_keys_by_query(query(), timeseries=True, attributes=True)
    assert keys.timeseries == ["rpm"]
    assert "site" in keys.attribute and "DEVICE" in keys.entity_types


def test_alarm_queries(admin, pumps):
    admin.add_alarm(pumps[0], severity="MINOR")
    admin.add_alarm(pumps[2], severity="CRITICAL")
    link = AlarmDataPageLink(page_size=10, page=0, severity_list=["CRITICAL"], status_list=["ACTIVE"])
    [alarm] = admin.find_alarm_data_by_query(AlarmDataQuery(PUMPS, [], link, [NAME], [RPM], [])).data
    assert (alarm.originator_name, alarm.status, alarm.entity_id.id) == ("pump-2", "ACTIVE_UNACK", pumps[2].id.id)
    assert alarm.latest["TIME_SERIES"]["rpm"].value == "1450"
    assert admin.count_alarms_by_query(AlarmCountQuery(type_list=["Overheat"])) == 2
    assert admin.count_alarms_by_query(AlarmCountQuery(severity_list=["MINOR"])) == 1
