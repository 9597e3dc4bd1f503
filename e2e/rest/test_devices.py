import json

from tb_rest_client.models.models_ce import (
    Device,
    DeviceCredentials,
    DeviceProfile,
    SaveDeviceWithCredentialsRequest,
)

from harness import eventually

from .support import NOBODY, NOON, PAGE, names, refused, unique


def test_device(admin):
    profile = admin.get_default_device_profile_info()
    device = admin.save_device(Device(name="pump-1", device_profile_id=profile.id, additional_info={"gateway": True}))
    assert (device.type, device.version, device.customer_id.id) == ("default", 1, NOBODY)
    assert device.device_data.transport_configuration["type"] == "DEFAULT"

    device.label = "North pump"
    assert admin.save_device(device).version == 2
    with refused(409, 35):
        admin.save_device(device)
    found = admin.get_tenant_device("pump-1")
    assert (found.id.id, found.label, found.additional_info) == (device.id.id, "North pump", {"gateway": True})
    info = admin.get_device_info_by_id(device.id)
    assert (info.device_profile_name, info.active, info.customer_title) == ("default", False, None)

    admin.delete_device(device.id)
    with refused(404, 32):
        admin.get_device_by_id(device.id)


def test_lists(admin):
    pumps = [admin.add_device(f"pump-{n}") for n in range(5)]
    fan = admin.add_device("fan-1", "fan")
    page = admin.get_tenant_devices(2, 1, type="pump", sort_property="name", sort_order="DESC")
    assert [device.name for device in page.data] == ["pump-2", "pump-1"]
    assert (page.total_elements, page.total_pages, page.has_next) == (5, 3, True)
    assert names(admin.get_tenant_devices(**PAGE, text_search="FAN")) == ["fan-1"]
    assert names(admin.get_tenant_device_infos(**PAGE, device_profile_id=fan.device_profile_id)) == ["fan-1"]
    assert names(admin.get_tenant_device_infos(**PAGE, active=True)) == []
    assert names(admin.get_devices_by_ids([fan.id.id, pumps[0].id.id])) == ["fan-1", "pump-0"]
    assert [(t.entity_type, t.type) for t in admin.get_device_types()] == [("DEVICE", "fan"), ("DEVICE", "pump")]


def test_owners(sysadmin, admin, pump, customer, customer_user):
    assert admin.assign_device_to_customer(customer.id, pump.id).customer_id.id == customer.id.id
    assert names(customer_user.get_customer_devices(customer.id, **PAGE)) == ["pump-1"]
    assert customer_user.get_customer_device_infos(customer.id, **PAGE).data[0].customer_title == "Waterworks"
    assert admin.unassign_device_from_customer(pump.id).customer_id.id == NOBODY
    with refused(403, 20):
        customer_user.get_device_by_id(pump.id)

    buyer = sysadmin.as_new_tenant()
    admin.assign_device_to_tenant(buyer.get_user().tenant_id, pump.id)
    assert buyer.get_device_by_id(pump.id).type == "pump"
    assert names(admin.get_tenant_devices(**PAGE)) == []


def test_credentials(admin, pump):
    credentials = admin.get_device_credentials_by_device_id(pump.id)
    assert (credentials.credentials_type, len(credentials.credentials_id)) == ("ACCESS_TOKEN", 20)
    credentials.credentials_id = token = unique("token")
    assert admin.update_device_credentials(credentials).credentials_id == token
    with refused(400, 31):
        admin.save_device({"name": "pump-2"}, access_token=token)

    basic = {"userName": unique("user"), "password": "secret"}
    given = DeviceCredentials(credentials_type="MQTT_BASIC", credentials_id="", credentials_value=json.dumps(basic))
    device = Device(name="pump-2", device_profile_id=pump.device_profile_id)
    saved = admin.save_device_with_credentials(SaveDeviceWithCredentialsRequest(device, given))
    credentials = admin.get_device_credentials_by_device_id(saved.id)
    assert (credentials.credentials_type, credentials.credentials_id) == ("MQTT_BASIC", basic["userName"])
    assert basic.items() <= json.loads(credentials.credentials_value).items()


def test_device_profile(admin):
    former = admin.get_default_device_profile_info()
    data = {"configuration": {"type": "DEFAULT"}, "transportConfiguration": {"type": "DEFAULT"}}
    profile = admin.save_device_profile(
        DeviceProfile(name="press", type="DEFAULT", transport_type="DEFAULT", profile_data=data)
    )
    assert (profile.provision_type, profile.profile_data.configuration) == ("DISABLED", {"type": "DEFAULT"})
    profile.description = "Hydraulic"
    admin.save_device_profile(profile)
    assert admin.get_device_profile_by_id(profile.id).description == "Hydraulic"
    assert admin.get_device_profile_info_by_id(profile.id).transport_type == "DEFAULT"
    assert names(admin.get_device_profiles(**PAGE)) == ["default", "press"]
    assert names(admin.get_device_profile_infos(**PAGE, transport_type="MQTT")) == []
    assert names(admin.get_device_profile_infos_by_ids([profile.id.id])) == ["press"]

    assert admin.set_default_device_profile(profile.id).default
    device = admin.save_device({"name": "press-1"})
    assert device.type == "press"
    assert names(admin.get_device_profile_names(active_only=True)) == ["press"]
    admin.write(device, NOON, bar=200)
    admin.save_device_attributes(device.id, "SHARED_SCOPE", {"maxBar": 250})
    assert admin.get_timeseries_keys(profile.id) == ["bar"]
    assert "maxBar" in admin.get_attributes_keys(profile.id)

    with refused(400, 31):
        admin.delete_device_profile(profile.id)
    admin.delete_device_profile(former.id)
    assert names(admin.get_device_profiles(**PAGE)) == ["press"]


def test_a_profile_keeps_its_rules_through_the_clients_models(admin):
    above = {"type": "NUMERIC", "operation": "GREATER", "value": {"defaultValue": 80}}
    hot = {"key": {"type": "TIME_SERIES", "key": "celsius"}, "valueType": "NUMERIC", "predicate": above}
    rule = {"id": "1", "alarmType": "Overheat", "createRules": {"MAJOR": {"condition": {"condition": [hot]}}}}
    profile = admin.save_device_profile({"name": "oven", "profileData": {"alarms": [rule]}})
    assert admin.save_device_profile(profile).profile_data.alarms[0].alarm_type == "Overheat"

    oven = admin.add_device("oven-1", "oven")
    admin.report(oven, "telemetry", {"celsius": 81})
    [alarm] = eventually("the rule raises its alarm", lambda: admin.get_alarms(oven.id, **PAGE).data)
    assert (alarm.type, alarm.severity) == ("Overheat", "MAJOR")


def test_a_deleted_device_takes_what_hangs_on_it(admin):
    token = unique("token")
    pump, hall = admin.save_device({"name": "pump-1"}, access_token=token), admin.add_asset("hall")
    admin.relate(hall, pump)
    admin.write(pump, NOON, rpm=1450)
    admin.save_device_attributes(pump.id, "SERVER_SCOPE", {"site": "north"})
    alarm = admin.add_alarm(pump, propagate=True)

    admin.delete_device(pump.id)
    assert admin.find_by_from_v1(hall.id, "ASSET") == []
    assert admin.get_alarms(hall.id, **PAGE).data == []
    with refused(404, 32):
        admin.get_alarm_by_id(alarm.id)
    with refused(404):
        admin.get_latest_timeseries(pump.id)
    heir = admin.save_device({"name": "pump-1"}, access_token=token)
    assert admin.get_timeseries(heir.id, "rpm", 0, NOON + 1) == {}
    assert admin.get_attributes(heir.id, "site") == []
