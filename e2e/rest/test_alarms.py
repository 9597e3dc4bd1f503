from tb_rest_client.models.models_ce import Alarm, AlarmComment

from .support import NOON, PAGE, names, refused, text


def test_life_of_an_alarm(admin, pump):
    state = {"acknowledged": False, "cleared": False, "name": "Overheat", "status": "ACTIVE_UNACK"}
    alarm = admin.save_alarm(Alarm(type="Overheat", originator=pump.id, severity="MINOR", start_ts=NOON, **state))
    assert (alarm.status, alarm.start_ts, alarm.end_ts, alarm.customer_id) == ("ACTIVE_UNACK", NOON, NOON, None)
    assert admin.add_alarm(pump, severity="CRITICAL").id.id == alarm.id.id
    alarm = admin.get_alarm_by_id(alarm.id)
    alarm.details = {"celsius": 91}
    assert (admin.save_alarm(alarm).details, alarm.severity) == ({"celsius": 91}, "CRITICAL")

    admin.ack_alarm(alarm.id)
    with refused(400, 31, "acknowledged"):
        admin.ack_alarm(alarm.id)
    admin.clear_alarm(alarm.id)
    info = admin.get_alarm_info_by_id(alarm.id)
    assert (info.status, info.originator_name, info.originator_label) == ("CLEARED_ACK", "pump-1", "North pump")
    assert NOON < info.ack_ts <= info.clear_ts
    assert admin.add_alarm(pump).id.id != alarm.id.id
    assert admin.delete_alarm(alarm.id) is True


def test_assignment_and_comments(admin, pump):
    alarm, user = admin.add_alarm(pump), admin.get_user()
    assert admin.assign_alarm(alarm.id, user.id.id).assignee_id.id == user.id.id
    assert admin.get_alarm_info_by_id(alarm.id).assignee.email == user.email
    assert names(admin.get_alarms(pump.id, **PAGE, assignee_id=user.id.id)) == ["Overheat"]
    assert admin.unassign_alarm(alarm.id).assignee_id is None

    def said():
        return [
            (c.email, c.comment["text"]) for c in admin.get_alarm_comments(alarm.id, **PAGE).data if c.type == "OTHER"
        ]

    comment = admin.save_alarm_comment(alarm.id, AlarmComment(comment={"text": "Bearing"}))
    comment.comment = {"text": "Bearing replaced"}
    assert admin.save_alarm_comment(alarm.id, comment).comment["edited"]
    assert said() == [(user.email, "Bearing replaced")]
    admin.delete_alarm_comment(alarm.id, comment.id)
    assert said() == []


def test_lists(admin, pump):
    hall = admin.add_asset("hall")
    admin.relate(hall, pump)
    assert text(admin.get_highest_alarm_severity(pump.id)) == ""
    admin.add_alarm(pump, "Leak", "WARNING", propagate=True)
    admin.clear_alarm(admin.add_alarm(pump, "Overheat", "CRITICAL").id)

    assert names(admin.get_alarms(hall.id, **PAGE, fetch_originator=True)) == ["Leak"]
    assert names(admin.get_alarms(pump.id, **PAGE, search_status="CLEARED")) == ["Overheat"]
    assert names(admin.get_all_alarms(**PAGE, status="ACTIVE_UNACK")) == ["Leak"]
    assert names(admin.get_all_alarms(**PAGE, text_search="heat")) == ["Overheat"]
    assert admin.get_highest_alarm_severity(pump.id) == "CRITICAL"
    assert admin.get_highest_alarm_severity(pump.id, search_status="ACTIVE") == "WARNING"
    assert [subtype.type for subtype in admin.get_alarm_types(**PAGE).data] == ["Leak", "Overheat"]
