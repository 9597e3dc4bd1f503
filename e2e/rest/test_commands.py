"""The binary's own commands, checked with the client."""

import csv
import json
import os
import subprocess

import pytest

from .support import NOON, PAGE, names, points, values


@pytest.fixture
def command(millrace, tmp_path):
    """Runs in tmp_path, as the client's user, and gives all that was printed."""

    def run(client, line, status=0):
        done = subprocess.run(
            [millrace.binary, *line.split()],
            env=os.environ | {"MILLRACE_SERVER": millrace.url, "MILLRACE_API_KEY": client.add_api_key()},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    return run


@pytest.mark.parametrize(
    ("text", "nameless_line"),
    [
        ("label,postcode,name,type\nNorth,01067,pump-1,pump\n,01069,pump-2,pump\nSouth,01097,,pump\n", 4),
        (
            "\ufeffPumps of 2026;;;\r\nLabel;postcode;NAME;Type\r\nNorth;01067;pump-1;pump\r\n;;;\r\n"
            ";01069;pump-2;pump\r\nSouth;01097;;pump\r\n",
            6,
        ),
    ],
    ids=["clean", "as a spreadsheet saves it"],
)
def test_device_list_from_a_spreadsheet(admin, command, tmp_path, text, nameless_line):
    (tmp_path / "devices.csv").write_bytes(text.encode())
    tokens = set()
    for _ in range(2):
        assert f"line {nameless_line}" in command(admin, "import devices devices.csv", status=1).lower()
        devices = admin.get_tenant_devices(**PAGE, sort_property="name").data
        assert [(d.name, d.type, d.label or "") for d in devices] == [
            ("pump-1", "pump", "North"),
            ("pump-2", "pump", ""),
        ]
        tokens |= {admin.get_device_credentials_by_device_id(device.id).credentials_id for device in devices}
    assert len(tokens) == 2
    assert values(admin.get_attributes(devices[0].id, "postcode")) == {"postcode": "01067"}


def test_history_in_and_out(admin, pump, command, tmp_path):
    rows = "device;time;bar;note\npump-1;01.01.2026 13:00;2,5;=1+1\npump-1;01.01.2026 13:30;3,5;\n"
    (tmp_path / "history.csv").write_text(rows)
    command(admin, "import telemetry --time-zone Europe/Berlin --dry-run history.csv")
    assert admin.get_timeseries_keys_v1(pump.id) == []
    command(admin, "import telemetry --time-zone Europe/Berlin history.csv")
    stored = admin.get_timeseries(pump.id, "bar,note", 0, 2 * NOON, order_by="ASC", use_strict_data_types=True)
    assert points(stored["bar"]) == [(NOON, 2.5), (NOON + 1800_000, 3.5)]
    assert points(stored["note"]) == [(NOON, "=1+1")]

    command(admin, "export telemetry --time-zone Asia/Shanghai -o out.csv")
    assert list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))[1:] == [
        ["pump-1", "2026-01-01T20:00:00+08:00", "bar", "2.5"],
        ["pump-1", "2026-01-01T20:30:00+08:00", "bar", "3.5"],
        ["pump-1", "2026-01-01T20:00:00+08:00", "note", "'=1+1"],
    ]
    command(admin, "export telemetry --key bar --agg avg --interval day --time-zone Europe/Berlin -o days.jsonl")
    day = json.loads((tmp_path / "days.jsonl").read_text())
    assert (day["time"], day["value"]) == ("2026-01-01T00:00:00+01:00", 3)
    command(admin, "export telemetry -o out.parquet")
    parquet = (tmp_path / "out.parquet").read_bytes()
    assert parquet[:4] == parquet[-4:] == b"PAR1"

    admin.delete_entity_timeseries(pump.id, "bar,note", delete_all_data_for_keys=True)
    command(admin, "import telemetry out.csv")
    assert admin.get_timeseries(pump.id, "bar,note", 0, 2 * NOON, order_by="ASC", use_strict_data_types=True) == stored


def test_configuration_as_files(sysadmin, admin, command, tmp_path):
    profile = admin.save_device_profile({"name": "press", "description": "Hydraulic"})
    admin.save_dashboard({"title": "Presses", "configuration": {"widgets": {"w": {"sizeX": 8}}}})
    command(admin, "config export plant")
    file = tmp_path / "plant/device-profiles/press.yaml"
    file.write_text(file.read_text().replace("Hydraulic", "Pneumatic"))

    difference = command(admin, "config apply --dry-run plant")
    assert "-description: Hydraulic" in difference and "+description: Pneumatic" in difference
    assert admin.get_device_profile_by_id(profile.id).description == "Hydraulic"
    for _ in range(2):
        command(admin, "config apply plant")
        applied = admin.get_device_profile_by_id(profile.id)
        assert (applied.description, applied.version) == ("Pneumatic", 2)

    twin = sysadmin.as_new_tenant()
    command(twin, "config apply plant")
    assert names(twin.get_device_profiles(**PAGE)) == ["default", "press"]
    [dashboard] = twin.get_tenant_dashboards(**PAGE).data
    assert twin.get_dashboard_by_id(dashboard.id).configuration == {"widgets": {"w": {"sizeX": 8}}}
