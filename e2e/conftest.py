"""Runs the real binary for ThingsBoard's own clients. scripts/clients.sh sets this up."""

import pytest
from tb_rest_client.api_client import ApiClient

from harness import Millrace


@pytest.fixture(scope="session")
def millrace(tmp_path_factory):
    with Millrace(tmp_path_factory.mktemp("millrace")) as server:
        yield server


@pytest.fixture(autouse=True)
def models_must_pass_their_checks(monkeypatch):
    """The REST client returns the exception in place of a model that it refuses, at any depth. This raises it."""
    lenient = ApiClient._ApiClient__deserialize_data

    def strict(client, data, model):
        if isinstance(result := lenient(client, data, model), Exception):
            pytest.fail(f"the client refuses this {model.__name__}: {result!r} in {data}")
        return result

    monkeypatch.setattr(ApiClient, "_ApiClient__deserialize_data", strict)
