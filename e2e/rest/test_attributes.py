from harness import eventually

from .support import NOON, refused, values

TYPED = {"on": True, "count": 2**53 + 1, "ratio": 0.5, "site": "北厂", "limits": {"rpm": [900, 1500]}}


def test_values_keep_their_types(admin, pump, customer):
    for entity in (pump, admin.add_asset("hall"), customer, admin.get_user()):
        admin.save_entity_attributes_v2(entity.id, "SERVER_SCOPE", TYPED)
        found = admin.get_attributes_by_scope(entity.id, "SERVER_SCOPE", ",".join([*TYPED, "missing"]))
        assert values(found) == TYPED
        assert all(attribute["lastUpdateTs"] > NOON for attribute in found)


def test_three_scopes(admin, pump):
    admin.save_entity_attributes_v1(pump.id, "SERVER_SCOPE", {"mode": "server"})
    admin.save_device_attributes(pump.id, "SHARED_SCOPE", {"mode": "shared", "maxRpm": 1500})
    admin.report(pump, "attributes", {"mode": "client"})
    eventually("the device's attribute is stored", lambda: admin.get_attributes_by_scope(pump.id, "CLIENT_SCOPE"))

    def modes():
        return sorted(attribute["value"] for attribute in admin.get_attributes(pump.id, "mode"))

    assert modes() == ["client", "server", "shared"]
    assert sorted(admin.get_attribute_keys_by_scope(pump.id, "SHARED_SCOPE")) == ["maxRpm", "mode"]
    assert {"maxRpm", "mode"} <= set(admin.get_attribute_keys(pump.id))
    admin.delete_entity_attributes(pump.id, "CLIENT_SCOPE", "mode")
    admin.delete_device_attributes(pump.id, "SHARED_SCOPE", "mode,maxRpm")
    assert modes() == ["server"]


def test_refusals(admin, pump):
    with refused(400, naming="CLIENT_SCOPE"):
        admin.save_device_attributes(pump.id, "CLIENT_SCOPE", {"mode": "forged"})
    with refused(400, naming="broken"):
        admin.save_device_attributes(pump.id, "SHARED_SCOPE", {"good": 1, "broken": None})
    assert admin.get_attributes(pump.id, "mode,good") == []
