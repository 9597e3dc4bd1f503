from tb_rest_client.models.models_ce import EventFilter

from .support import NOON, PAGE, refused, unique


def actions(page):
    return sorted(entry.action_type for entry in page.data)


def test_audit_log(admin, customer):
    user, token = admin.get_user(), unique("token")
    pump = admin.save_device({"name": "pump-1"}, access_token=token)
    admin.assign_device_to_customer(customer.id, pump.id)
    admin.get_device_credentials_by_device_id(pump.id)
    admin.save_device_attributes(pump.id, "SHARED_SCOPE", {"maxRpm": 1500})
    admin.write(pump, NOON, rpm=1450)

    page = admin.get_audit_logs_by_entity_id(pump.id, **PAGE, sort_property="createdTime", sort_order="DESC")
    done = ["ADDED", "ASSIGNED_TO_CUSTOMER", "ATTRIBUTES_UPDATED", "CREDENTIALS_READ", "TIMESERIES_UPDATED"]
    assert actions(page) == done
    assert {(e.entity_name, e.user_name, e.action_status) for e in page.data} == {("pump-1", user.email, "SUCCESS")}
    assert token not in str(page)
    assert admin.get_audit_logs_by_entity_id(pump.id, **PAGE, end_time=NOON).data == []
    assert "ATTRIBUTES_UPDATED" in actions(admin.get_audit_logs_by_customer_id(customer.id, **PAGE))

    admin.delete_device(pump.id)
    mine = admin.get_audit_logs_by_user_id(user.id, **PAGE, action_types="ADDED,DELETED")
    assert actions(mine) == ["ADDED", "ADDED", "DELETED"]


def test_the_client_knows_every_kind_of_entry(admin, pump, customer):
    """Its lists of action types and entity types are closed."""
    hall, alarm = admin.add_asset("hall"), admin.add_alarm(pump)
    admin.relate(hall, pump)
    admin.delete_relation(hall.id, "Contains", pump.id)
    admin.delete_relations(hall.id)
    admin.assign_alarm(alarm.id, admin.get_user().id.id)
    admin.unassign_alarm(alarm.id)
    admin.delete_alarm_comment(alarm.id, admin.save_alarm_comment(alarm.id, {"comment": {"text": "Seen"}}).id)
    admin.ack_alarm(alarm.id)
    admin.clear_alarm(alarm.id)
    admin.delete_alarm(alarm.id)
    admin.delete_entity_timeseries(pump.id, "rpm", delete_all_data_for_keys=True)
    admin.add_api_key()
    admin.call(
        "POST", "/api/action", {"name": "trip", "alarmType": "Overheat", "on": "RAISED", "rpc": {"method": "trip"}}
    )
    admin.call(
        "POST", f"/api/deviceProfile/{pump.device_profile_id.id}/pipeline", {"keys": {"rpm": {"type": "number"}}}
    )
    assert {"ALARM_ACK", "RELATION_DELETED", "ADDED_COMMENT"} <= set(actions(admin.get_audit_logs(**PAGE)))


def test_events(admin, pump):
    tenant, errors = pump.tenant_id, EventFilter(event_type="ERROR")
    assert admin.get_events_get(pump.id, tenant, **PAGE).total_elements == 0
    assert admin.get_events_v1_get1(pump.id, "STATS", tenant, **PAGE).data == []
    assert admin.get_events_post(tenant, entity_id=pump.id, body=errors, **PAGE).has_next is False
    admin.clear_events_post(pump.id, errors)
    with refused(400, 31, "eventType"):
        admin.get_events_v1_get1(pump.id, "GOSSIP", tenant, **PAGE)
