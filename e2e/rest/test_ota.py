import hashlib

import pytest
from tb_rest_client.models.models_ce import SaveOtaPackageInfoRequest

from .support import PAGE, refused

IMAGE = bytes(range(256)) * 5000


@pytest.fixture
def image(tmp_path):
    (tmp_path / "pump.bin").write_bytes(IMAGE)
    return str(tmp_path / "pump.bin")


def add_package(admin, device, **fields):
    fields = {"title": "pump", "version": "1.2.0", "type": "FIRMWARE", **fields}
    return admin.save_ota_package_info(SaveOtaPackageInfoRequest(device_profile_id=device.device_profile_id, **fields))


def test_upload_download_and_roll_out(admin, pump, image):
    package, checksum = add_package(admin, pump), hashlib.sha256(IMAGE).hexdigest()
    assert (package.title, package.version, package.has_data) == ("pump", "1.2.0", False)
    with refused(400, 31, "hecksum"):
        admin.save_ota_package_data(package.id, checksum[::-1], "SHA256", image)
    saved = admin.save_ota_package_data(package.id, checksum_algorithm="SHA256", file=image)
    assert (saved.has_data, saved.file_name, saved.data_size, saved.checksum) == (
        True,
        "pump.bin",
        len(IMAGE),
        checksum,
    )
    assert admin.get_ota_package_by_id(package.id).checksum_algorithm == "SHA256"
    assert admin.get_ota_package_info_by_id(package.id).data_size == len(IMAGE)
    download = admin.ota_package_controller.download_ota_package_using_get(package.id.id, _preload_content=False)
    assert (download.data, download.headers["x-filename"]) == (IMAGE, "pump.bin")

    assert admin.count_by_device_profile_and_empty_ota_package("FIRMWARE", pump.device_profile_id) == 1
    pump.firmware_id = package.id
    assert admin.save_device(pump).firmware_id.id == package.id.id
    assert admin.count_by_device_profile_and_empty_ota_package("FIRMWARE", pump.device_profile_id) == 0
    with refused(400, 31):
        admin.delete_ota_package(package.id)


def test_lists(admin, pump):
    add_package(admin, pump)
    linked = add_package(admin, pump, version="2.0.0", url="https://example.com/pump.bin", uses_url=True)
    assert sorted(package.version for package in admin.get_ota_packages(**PAGE).data) == ["1.2.0", "2.0.0"]
    ready = admin.get_ota_packages_v1(pump.device_profile_id, "FIRMWARE", **PAGE).data
    assert [package.url for package in ready] == ["https://example.com/pump.bin"]
    admin.delete_ota_package(linked.id)
    assert admin.get_ota_packages(**PAGE).total_elements == 1
