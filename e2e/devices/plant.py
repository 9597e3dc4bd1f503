"""A tenant as its administrator sees it through REST, and what the tests of devices share."""

import queue
import secrets
from dataclasses import dataclass

import requests

from harness import PASSWORD, eventually

HOST = "127.0.0.1"
PATIENCE = 30


def unique(name):
    return f"{name}-{secrets.token_hex(4)}"


class Inbox(queue.Queue):
    """A callback that keeps the arguments of each call."""

    def __call__(self, *arguments):
        self.put(arguments)

    def next(self):
        return self.get(timeout=PATIENCE)


class Plant:
    def __init__(self, millrace, authorization=None):
        self.millrace = millrace
        self.headers = {"X-Authorization": authorization or f"ApiKey {millrace.api_key}"}

    def send(self, method, path, body=None, **options):
        url = self.millrace.url + path
        return requests.request(method, url, json=body, headers=self.headers, timeout=PATIENCE, **options)

    def call(self, method, path, body=None, **options):
        """Gives the JSON of an answer that must be a 200."""
        answer = self.send(method, path, body, **options)
        assert answer.status_code == 200, f"{method} {path}: {answer.status_code} {answer.text}"
        return answer.json() if answer.content else None

    def add_device(self, name, **fields):
        return Device(self, self.call("POST", "/api/device", {"name": unique(name), **fields})["id"]["id"])

    def await_device(self, name):
        def found():
            answer = self.send("GET", "/api/tenant/devices", params={"deviceName": name})
            return answer.ok and Device(self, answer.json()["id"]["id"])

        return eventually(f"the device {name} exists", found)

    def add_provisioning_profile(self):
        """Gives its name, key and secret."""
        name, key, secret, strategy = unique("provisioned"), unique("key"), unique("secret"), "ALLOW_CREATE_NEW_DEVICES"
        data = {"provisionConfiguration": {"type": strategy, "provisionDeviceSecret": secret}}
        profile = {"name": name, "provisionType": strategy, "provisionDeviceKey": key, "profileData": data}
        self.call("POST", "/api/deviceProfile", profile)
        return name, key, secret

    def add_customer(self):
        """Gives its id, and the plant as one of its users sees it."""
        customer = self.call("POST", "/api/customer", {"title": unique("haulier")})["id"]
        user = {"email": unique("driver") + "@example.com", "authority": "CUSTOMER_USER", "customerId": customer}
        user_id = self.call("POST", "/api/user?sendActivationMail=false", user)["id"]["id"]
        link = self.call("GET", f"/api/user/{user_id}/activationLinkInfo")["value"]
        activation = {"activateToken": link.split("activateToken=")[1], "password": PASSWORD}
        token = self.call("POST", "/api/noauth/activate", activation)["token"]
        return customer["id"], Plant(self.millrace, f"Bearer {token}")

    def claim(self, name, secret):
        """Asks until the device has made its offer."""
        path, body = f"/api/customer/device/{name}/claim", {"secretKey": secret}
        eventually(f"{name} is claimed", lambda: self.send("POST", path, body).ok)


@dataclass
class Device:
    plant: Plant
    id: str

    def read(self):
        return self.plant.call("GET", f"/api/device/info/{self.id}")

    @property
    def token(self):
        return self.plant.call("GET", f"/api/device/{self.id}/credentials")["credentialsId"]

    def _data(self, method, path, body=None, **parameters):
        return self.plant.call(method, f"/api/plugins/telemetry/DEVICE/{self.id}/{path}", body, params=parameters)

    def history(self, key):
        """Gives (ts, value) of each point, oldest first."""
        query = {"keys": key, "startTs": 0, "endTs": 9 * 10**12, "orderBy": "ASC", "useStrictDataTypes": "true"}
        return [(point["ts"], point["value"]) for point in self._data("GET", "values/timeseries", **query).get(key, [])]

    def latest(self):
        found = self._data("GET", "values/timeseries", useStrictDataTypes="true")
        return {key: points[0]["value"] for key, points in found.items()}

    def attributes(self, scope):
        return {found["key"]: found["value"] for found in self._data("GET", f"values/attributes/{scope}_SCOPE")}

    def await_latest(self, **values):
        eventually(f"the latest values are {values}", lambda: values.items() <= self.latest().items())

    def await_attributes(self, scope, **values):
        eventually(f"the {scope} attributes are {values}", lambda: values.items() <= self.attributes(scope).items())

    def await_disconnect(self):
        eventually("the device is disconnected", lambda: "lastDisconnectTime" in self.attributes("SERVER"))

    def set_attributes(self, scope, **values):
        self._data("POST", f"attributes/{scope}_SCOPE", values)

    def delete_shared(self, key):
        self._data("DELETE", "SHARED_SCOPE", keys=key)

    def rpc(self, way, method, params, **options):
        body = {"method": method, "params": params, "timeout": PATIENCE * 1000, **options}
        return self.plant.call("POST", f"/api/rpc/{way}/{self.id}", body)

    def await_rpc(self, call, status):
        def reached():
            stored = self.plant.call("GET", f"/api/rpc/persistent/{call['rpcId']}")
            return stored["status"] == status and stored

        return eventually(f"the call is {status}", reached)

    def assign_firmware(self, version, content):
        """Gives the package's title."""
        device, title = self.plant.call("GET", f"/api/device/{self.id}"), unique("firmware")
        package = {"title": title, "version": version, "type": "FIRMWARE", "deviceProfileId": device["deviceProfileId"]}
        package_id = self.plant.call("POST", "/api/otaPackage", package)["id"]
        upload = f"/api/otaPackage/{package_id['id']}?checksumAlgorithm=SHA256"
        self.plant.call("POST", upload, files={"file": ("image.bin", content)})
        self.plant.call("POST", "/api/device", device | {"firmwareId": package_id})
        self.await_attributes("SHARED", fw_title=title, fw_version=version, fw_size=len(content))
        return title
