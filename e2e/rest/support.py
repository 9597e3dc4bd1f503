"""What the tests of the REST API share."""

import ast
import json
import uuid
from contextlib import contextmanager

import pytest
import requests
from tb_rest_client.rest import ApiException
from tb_rest_client.rest_client_ce import RestClientCE

NOBODY = "13814000-1dd2-11b2-8080-808080808080"
NOON = 1767268800000  # 2026-01-01T12:00:00Z
PAGE = {"page_size": 100, "page": 0}


def unique(prefix):
    """For what is unique across tenants, since the stores may outlive a run."""
    return f"{prefix}-{uuid.uuid4().hex}"


def names(found):
    """Sorts the names in a page or a list. Some of the client's methods give dictionaries."""
    return sorted(item["name"] if isinstance(item, dict) else item.name for item in getattr(found, "data", found))


def text(answer):
    """The client gives a body that is not JSON as Python prints bytes."""
    return ast.literal_eval(answer).decode()


def values(attributes):
    return {attribute["key"]: attribute["value"] for attribute in attributes}


def points(series):
    return [(point["ts"], point["value"]) for point in series]


@contextmanager
def refused(status, code=None, naming=""):
    """Expects ThingsBoard's error body, or without a code the bare text of the telemetry routes."""
    body = {}
    with pytest.raises(ApiException) as caught:
        yield body
    message = caught.value.body.decode()
    assert caught.value.status == status, message
    if code is not None:
        body.update(json.loads(message))
        assert (body["status"], body["errorCode"]) == (status, code), message
        assert body["timestamp"] > NOON
        message = body["message"]
    assert message and naming in message


class Client(RestClientCE):
    """The official client, with short ways to furnish a tenant."""

    def logged_in_with(self, tokens):
        client = Client(self.base_url)
        client.token_login(tokens.token, tokens.refresh_token)
        return client

    def add_user(self, authority, **fields):
        user = {"email": unique("user") + "@example.com", "authority": authority, **fields}
        return self.save_user(user, send_activation_mail=False)

    def as_new_user(self, authority, **fields):
        return self.logged_in_with(self.get_user_token(self.add_user(authority, **fields).id))

    def as_new_tenant(self, **fields):
        tenant = self.save_tenant({"title": unique("Quarry"), **fields})
        return self.as_new_user("TENANT_ADMIN", tenantId=tenant.id)

    def call(self, method, path, body=None):
        """For the routes that the client has no working method for."""
        headers = {"X-Authorization": "Bearer " + self.get_token()}
        answer = requests.request(method, self.base_url + path, json=body, headers=headers)
        assert answer.ok, answer.text
        return answer.json() if answer.text else None

    def add_api_key(self):
        return self.call("POST", "/api/apiKey", {"description": "tests"})["value"]

    def add_device(self, name, type="pump", **fields):
        return self.save_device({"name": name, "type": type, **fields})

    def add_asset(self, name, type="hall", **fields):
        return self.save_asset({"name": name, "type": type, **fields})

    def add_alarm(self, originator, type="Overheat", severity="MAJOR", **fields):
        return self.save_alarm({"originator": originator.id, "type": type, "severity": severity, **fields})

    def relate(self, parent, child, type="Contains"):
        self.save_relation({"from": parent.id, "to": child.id, "type": type})

    def write(self, entity, ts, **readings):
        self.save_entity_telemetry(entity.id, "ANY", {"ts": ts, "values": readings})

    def report(self, device, what, body):
        """Sends telemetry or attributes as the device itself."""
        token = self.get_device_credentials_by_device_id(device.id).credentials_id
        requests.post(f"{self.base_url}/api/v1/{token}/{what}", json=body).raise_for_status()
