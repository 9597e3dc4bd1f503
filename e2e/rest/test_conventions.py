import re
import uuid

import pytest
import requests

from .support import PAGE, Client, names, refused


def test_errors_name_their_cause(sysadmin, admin, pump):
    missing = str(uuid.uuid4())
    with refused(404, 32, missing):
        admin.get_device_by_id(missing)
    with refused(400, 31, "id"):
        admin.get_device_by_id("seven")
    with refused(400, 31, "pageSize"):
        admin.get_tenant_devices(0, 0)
    with refused(400, 31, "sortProperty"):
        admin.get_tenant_devices(**PAGE, sort_property="colour")
    with refused(403, 20):
        sysadmin.as_new_tenant().get_device_by_id(pump.id)
    stranger = Client(admin.base_url)
    stranger.token_login("nonsense")
    with refused(401, 10):
        stranger.get_user()


def test_a_refused_save_leaves_nothing(admin, pump):
    for name in ("pump-1", " ", "x" * 256, "a\0b", 7):
        with refused(400, 31, "name"):
            admin.add_device(name, "made in passing")
    assert names(admin.get_device_profiles(**PAGE)) == ["default", "pump"]


def test_the_explorer_needs_no_internet(millrace):
    page = requests.get(millrace.url + "/swagger-ui")
    assert page.headers["Content-Type"].startswith("text/html")
    files = re.findall(r'(?:src|href)="([^"]+)"', page.text)
    assert len(files) > 2
    for file in files:
        assert file.startswith("/swagger-ui/") and requests.get(millrace.url + file).ok
    assert "post" in requests.get(millrace.url + "/v3/api-docs").json()["paths"]["/api/device"]


def test_the_guard_sees_a_refused_model_inside_a_page(admin):
    answer = requests.Response()
    answer.data = '{"data":[{"name":"has no profile"}]}'
    with pytest.raises(pytest.fail.Exception, match="refuses this Device"):
        admin.api_client.deserialize(answer, "PageDataDevice")
