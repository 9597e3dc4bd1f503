"""Runs the real binary for ThingsBoard's own clients. scripts/clients.sh sets this up."""

import pytest
from harness import Millrace


@pytest.fixture(scope="session")
def millrace(tmp_path_factory):
    with Millrace(tmp_path_factory.mktemp("millrace")) as server:
        yield server
