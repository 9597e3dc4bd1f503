import json

from tb_rest_client.models.models_ce import BulkImportRequest, ColumnMapping, Mapping

from .support import unique, values


def run(method, text, *columns, delimiter=","):
    """Reads the answer itself, since the client's model takes its counts for objects, unlike ThingsBoard."""
    mapping = Mapping([ColumnMapping(*column.split(":")) for column in columns], delimiter, update=True, header=True)
    return json.loads(method(body=BulkImportRequest(text, mapping), _preload_content=False).data)


def test_devices(admin, pump):
    token = unique("token")
    text = f"name,type,token,max,rpm\npump-1,pump,,1500,\npump-2,pump,{token},900,880\n,pump,,1,1\n"
    columns = "NAME", "TYPE", "ACCESS_TOKEN", "SHARED_ATTRIBUTE:maxRpm", "TIMESERIES:rpm"
    result = run(admin.device_controller.process_devices_bulk_import_using_post, text, *columns)
    assert (result["created"], result["updated"], result["errors"]) == (1, 1, 1)
    assert result["errorsList"][0].startswith("Line 4: ")

    created = admin.get_tenant_device("pump-2")
    assert admin.get_device_credentials_by_device_id(created.id).credentials_id == token
    assert admin.get_latest_timeseries(created.id)["rpm"][0]["value"] == "880"
    assert values(admin.get_attributes_by_scope(pump.id, "SHARED_SCOPE")) == {"maxRpm": 1500}


def test_assets(admin):
    text, columns = "name;type;floor\nnorth;hall;2\n", ("NAME", "TYPE", "SERVER_ATTRIBUTE:floor")
    result = run(admin.asset_controller.process_assets_bulk_import_using_post, text, *columns, delimiter=";")
    assert (result["created"], result["errorsList"]) == (1, [])
    assert values(admin.get_attributes(admin.get_tenant_asset("north").id)) == {"floor": 2}
