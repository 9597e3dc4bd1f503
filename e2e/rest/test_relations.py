import pytest
from tb_rest_client.models.models_ce import (
    AssetSearchQuery,
    DeviceSearchQuery,
    EntityRelation,
    EntityRelationsQuery,
    EntityViewSearchQuery,
    RelationEntityTypeFilter,
    RelationsSearchParameters,
)

from .support import names, refused


@pytest.fixture
def site(admin, pump):
    """The site contains a hall, which contains a pump and manages a fan."""
    site, hall = admin.add_asset("site", "site"), admin.add_asset("hall")
    admin.relate(site, hall)
    admin.relate(hall, pump)
    admin.relate(hall, admin.add_device("fan-1", "fan"), "Manages")
    return site


def walk(root, direction="FROM", **options):
    return RelationsSearchParameters(root.id.id, root.id.entity_type, direction, **options)


def test_one_relation(admin, pump):
    hall = admin.add_asset("hall")
    admin.save_relation(EntityRelation(hall.id, pump.id, "Contains", "COMMON", additional_info={"bay": 3}))
    found = admin.get_relation(hall.id, "Contains", pump.id)
    assert (found._from.id, found.to.id, found.type_group) == (hall.id.id, pump.id.id, "COMMON")
    assert found.additional_info == {"bay": 3}
    assert admin.find_by_from_v1(hall.id, "ASSET") == admin.find_by_from(hall.id, "Contains") == [found]
    assert admin.find_by_to_v1(pump.id, "DEVICE") == admin.find_by_to(pump.id, "Contains") == [found]
    assert admin.find_by_from(hall.id, "Manages") == []
    assert [info.to_name for info in admin.find_info_by_from(hall.id)] == ["pump-1"]
    assert [info.from_name for info in admin.find_info_by_to(pump.id, "DEVICE")] == ["hall"]

    admin.delete_relation(hall.id, "Contains", pump.id)
    with refused(404, 32):
        admin.get_relation(hall.id, "Contains", pump.id)


def test_walks(admin, site, pump):
    def reached(filters=(), **options):
        found = admin.find_info_by_query(EntityRelationsQuery(walk(site, **options), list(filters)))
        return sorted(info.to_name for info in found)

    assert reached() == ["hall"]
    assert reached(max_level=0) == ["fan-1", "hall", "pump-1"]
    assert reached(max_level=2, fetch_last_level_only=True) == ["fan-1", "pump-1"]
    assert reached([RelationEntityTypeFilter("Contains", ["DEVICE"])], max_level=2) == ["pump-1"]
    upwards = admin.find_by_query_v3(EntityRelationsQuery(walk(pump, "TO", max_level=5), []))
    assert len(upwards) == 2 and site.id.id in [relation._from.id for relation in upwards]


def test_entities_by_relation(admin, site, pump):
    admin.relate(site, admin.save_entity_view({"name": "speed", "type": "rental", "entityId": pump.id}))
    down = walk(site, max_level=2)
    assert names(admin.find_by_query_v1(DeviceSearchQuery(down, "Manages", ["fan", "pump"]))) == ["fan-1"]
    assert names(admin.find_by_query(AssetSearchQuery(down, "Contains", ["hall"]))) == ["hall"]
    assert names(admin.find_by_query_v4(EntityViewSearchQuery(down, "Contains", ["rental"]))) == ["speed"]


def test_all_relations_of_an_entity_are_deleted(admin, site, pump):
    admin.delete_relations(admin.get_tenant_asset("hall").id)
    assert admin.find_by_from_v1(site.id, "ASSET") == admin.find_by_to_v1(pump.id, "DEVICE") == []
