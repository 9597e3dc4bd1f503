from tb_rest_client.models.models_ce import (
    Asset,
    AssetProfile,
    AttributesEntityView,
    EntityView,
    TelemetryEntityView,
)

from .support import NOBODY, NOON, PAGE, names, points, refused, values


def test_asset(admin, customer, customer_user):
    asset = admin.save_asset(Asset(name="north", type="hall"))
    asset.label = "North hall"
    assert admin.save_asset(asset).version == 2
    assert admin.get_tenant_asset("north").label == admin.get_asset_by_id(asset.id).label == "North hall"
    assert admin.get_asset_info_by_id(asset.id).asset_profile_name == "hall"
    admin.add_asset("silo-1", "silo")
    assert names(admin.get_tenant_assets(**PAGE, type="hall")) == ["north"]
    assert names(admin.get_assets_by_ids([asset.id.id])) == ["north"]
    assert names(admin.get_tenant_asset_infos(**PAGE, asset_profile_id=asset.asset_profile_id)) == ["north"]
    assert [subtype.type for subtype in admin.get_asset_types()] == ["hall", "silo"]

    admin.assign_asset_to_customer(customer.id, asset.id)
    assert names(customer_user.get_customer_assets(customer.id, **PAGE)) == ["north"]
    assert customer_user.get_customer_asset_infos(customer.id, **PAGE).data[0].customer_title == "Waterworks"
    assert admin.unassign_asset_from_customer(asset.id).customer_id.id == NOBODY
    admin.assign_asset_to_public_customer(asset.id)
    assert admin.get_asset_info_by_id(asset.id).customer_is_public
    admin.delete_asset(asset.id)
    assert names(admin.get_tenant_assets(**PAGE)) == ["silo-1"]


def test_asset_profile(admin):
    former = admin.get_default_asset_profile_info()
    profile = admin.save_asset_profile(AssetProfile(name="silo"))
    profile.description = "Grain"
    admin.save_asset_profile(profile)
    assert admin.get_asset_profile_by_id(profile.id).description == "Grain"
    assert admin.get_asset_profile_info_by_id(profile.id).name == "silo"
    assert (
        names(admin.get_asset_profiles(**PAGE)) == names(admin.get_asset_profile_infos(**PAGE)) == ["default", "silo"]
    )
    assert names(admin.get_asset_profiles_by_ids([profile.id.id])) == ["silo"]

    assert admin.set_default_asset_profile(profile.id).default
    assert admin.save_asset(Asset(name="silo-1")).type == "silo"
    admin.delete_asset_profile(former.id)
    assert names(admin.get_asset_profile_by_names(active_only=False)) == ["silo"]


def view_of(admin, device, **fields):
    keys = TelemetryEntityView(timeseries=["rpm"], attributes=AttributesEntityView(cs=[], ss=["site"], sh=[]))
    return admin.save_entity_view(EntityView(entity_id=device.id, name="speed", type="rental", keys=keys, **fields))


def test_view(admin, pump, customer):
    view = view_of(admin, pump)
    view.end_time_ms = NOON
    admin.save_entity_view(view)
    found = admin.get_entity_view_by_id(view.id)
    assert (found.entity_id.id, found.keys.attributes.ss, found.end_time_ms) == (pump.id.id, ["site"], NOON)
    assert admin.get_tenant_entity_view("speed").id.id == view.id.id
    assert (
        names(admin.get_tenant_entity_views(**PAGE)) == names(admin.get_entity_views_by_ids([view.id.id])) == ["speed"]
    )
    assert names(admin.get_tenant_entity_view_infos(**PAGE, type="other")) == []
    assert [subtype.type for subtype in admin.get_entity_view_types()] == ["rental"]

    admin.assign_entity_view_to_customer(customer.id, view.id)
    assert names(admin.get_customer_entity_views(customer.id, **PAGE)) == ["speed"]
    assert admin.get_customer_entity_view_infos(customer.id, **PAGE).data[0].customer_title == "Waterworks"
    assert admin.unassign_entity_view_from_customer(view.id).customer_id.id == NOBODY
    admin.assign_entity_view_to_public_customer(view.id)
    assert admin.get_entity_view_info_by_id(view.id).customer_is_public

    with refused(400, 31, "view"):
        admin.delete_device(pump.id)
    admin.delete_entity_view(view.id)
    admin.delete_device(pump.id)


def test_a_view_without_keys_passes_the_clients_checks(admin, pump):
    view = admin.save_entity_view(EntityView(entity_id=pump.id, name="all", type="rental"))
    assert admin.save_entity_view(view).version == 2
    partial = {"entityId": pump.id, "name": "some", "type": "rental", "keys": {"timeseries": ["rpm"]}}
    assert admin.save_entity_view(partial).keys.timeseries == ["rpm"]


def test_a_view_shows_a_customer_part_of_a_device(admin, pump, customer, customer_user):
    for second in range(3):
        admin.write(pump, NOON + 1000 * second, rpm=1400 + second, cost=9)
    admin.save_device_attributes(pump.id, "SERVER_SCOPE", {"site": "north", "price": 900})
    view = view_of(admin, pump, customer_id=customer.id, start_time_ms=NOON + 1000)

    history = customer_user.get_timeseries(view.id, "rpm,cost", 0, NOON + 9000, order_by="ASC")
    assert list(history) == ["rpm"]
    assert points(history["rpm"]) == [(NOON + 1000, "1401"), (NOON + 2000, "1402")]
    assert customer_user.get_latest_timeseries(view.id) == {"rpm": [{"ts": NOON + 2000, "value": "1402"}]}
    assert values(customer_user.get_attributes(view.id)) == {"site": "north"}
    with refused(403):
        customer_user.get_latest_timeseries(pump.id)
    with refused(400):
        admin.write(view, NOON, rpm=1)
