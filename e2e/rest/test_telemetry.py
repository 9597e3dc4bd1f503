from datetime import datetime, timedelta, timezone

import pytest

from .support import NOON, points, refused


def write_series(admin, entity, readings, step=1000):
    body = [{"ts": NOON + step * n, "values": {"rpm": rpm}} for n, rpm in enumerate(readings)]
    admin.save_entity_telemetry(entity.id, "ANY", body)


def read(admin, entity, start=0, end=NOON + 60_000, **options):
    found = admin.get_timeseries(entity.id, "rpm", start, end, use_strict_data_types=True, **options)
    return points(found.get("rpm", []))


@pytest.fixture(params=["device", "asset", "customer", "user"])
def entity(request, admin):
    return {
        "device": lambda: admin.add_device("pump-1"),
        "asset": lambda: admin.add_asset("hall"),
        "customer": lambda: admin.save_customer({"title": "Waterworks"}),
        "user": admin.get_user,
    }[request.param]()


def test_write_read_and_delete(admin, entity):
    write_series(admin, entity, [10, 20, 30, 40])
    assert admin.get_timeseries_keys_v1(entity.id) == ["rpm"]
    assert read(admin, entity, limit=2) == [(NOON + 3000, 40), (NOON + 2000, 30)]
    assert read(admin, entity, NOON + 1000, NOON + 3000, order_by="ASC") == [(NOON + 1000, 20), (NOON + 2000, 30)]
    assert read(admin, entity, NOON, NOON + 4000, agg="SUM", interval=4000) == [(NOON + 2000, 100)]

    admin.delete_entity_timeseries(
        entity.id, "rpm", start_ts=NOON + 2000, end_ts=NOON + 9000, rewrite_latest_if_deleted=True
    )
    assert read(admin, entity) == [(NOON + 1000, 20), (NOON, 10)]
    assert points(admin.get_latest_timeseries(entity.id)["rpm"]) == [(NOON + 1000, "20")]
    admin.delete_entity_timeseries(entity.id, "rpm", delete_all_data_for_keys=True)
    assert read(admin, entity) == admin.get_timeseries_keys_v1(entity.id) == []


def test_latest_values_as_text_and_typed(admin, pump):
    typed = {"on": True, "count": 7, "volts": 21.0, "big": 1e7, "state": "运行", "at": {"x": 1}}
    admin.write(pump, NOON, **typed)
    admin.write(pump, NOON - 1, count=6)

    def latest(**options):
        return {key: found[0]["value"] for key, found in admin.get_latest_timeseries(pump.id, **options).items()}

    assert latest(use_strict_data_types=True) == typed
    assert latest() == {"on": "true", "count": "7", "volts": "21.0", "big": "1.0E7", "state": "运行", "at": '{"x":1}'}
    assert latest(keys="count,missing") == {"count": "7", "missing": None}


def test_a_write_with_a_lifetime(admin, pump):
    admin.save_entity_telemetry_with_ttl(pump.id, "ANY", 3600, {"rpm": 1450})
    [(ts, _)] = points(admin.get_latest_timeseries(pump.id)["rpm"])
    assert read(admin, pump, ts, ts + 1) == [(ts, 1450)]


def test_aggregates(admin, pump):
    write_series(admin, pump, [1, 2, -3.5, -4, 5])
    expected = {"MIN": [1, -4, 5], "MAX": [2, -3.5, 5], "SUM": [3, -7.5, 5], "AVG": [1.5, -3.75, 5], "COUNT": [2, 2, 1]}
    middles = [NOON + 1000, NOON + 3000, NOON + 4250]
    for agg, results in expected.items():
        assert read(admin, pump, NOON, NOON + 4500, agg=agg, interval=2000) == list(zip(middles, results, strict=True))


def test_calendar_buckets_follow_the_zone(admin, pump):
    february = int(datetime(2026, 2, 1, tzinfo=timezone(timedelta(hours=8))).timestamp() * 1000)
    for ts in (february - 1, february, february + 1):
        admin.write(pump, ts, rpm=1)
    months = read(admin, pump, NOON, february + 1000, agg="COUNT", interval_type="MONTH", time_zone="Asia/Shanghai")
    assert months == [((NOON + february) // 2, 1), (february + 500, 2)]


def test_ten_thousand_buckets(admin, pump):
    write_series(admin, pump, range(20_000), step=500)
    means = read(admin, pump, NOON, NOON + 10_000_000, agg="AVG", interval=1000)
    assert means == [(NOON + 1000 * n + 500, 2 * n + 0.5) for n in range(10_000)]
    with refused(400, naming="interval"):
        read(admin, pump, NOON, NOON + 10_001_000, agg="AVG", interval=1000)


def test_a_bad_write_stores_nothing(admin, pump):
    with refused(400, naming="rpm"):
        write_series(admin, pump, [1450, None])
    assert read(admin, pump) == []


def test_only_the_system_writes_a_tenants_telemetry(sysadmin, admin, pump):
    tenant = admin.get_tenant_by_id(pump.tenant_id)
    sysadmin.write(tenant, NOON, rpm=1)
    with refused(403):
        admin.write(tenant, NOON, rpm=2)
    assert read(admin, tenant) == [(NOON, 1)]
