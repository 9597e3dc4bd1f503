"""A Millrace process on free loopback ports, and waiting for what it does."""

import os
import re
import subprocess
import time

ADMIN, SYSADMIN, PASSWORD = "admin@millrace.local", "sysadmin@millrace.local", "only-for-tests"


def eventually(what, holds, seconds=30):
    """Gives the first true result of holds."""
    deadline = time.monotonic() + seconds
    while not (result := holds()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return result


class Millrace:
    """Stores are embedded, unless MILLRACE_POSTGRES and its kin name servers."""

    def __init__(self, folder, *flags):
        self.data, self.log, self.flags = folder / "data", folder / "log", flags
        self.binary = os.environ["MILLRACE_BINARY"]
        self.http_port = self.mqtt_port = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.http_port}"

    @property
    def api_key(self):
        return (self.data / "admin.key").read_text().strip()

    def start(self):
        """A later start takes the ports of the first."""
        addresses = ["--http", f"127.0.0.1:{self.http_port}", "--mqtt", f"127.0.0.1:{self.mqtt_port}"]
        passwords = {"MILLRACE_ADMIN_PASSWORD": PASSWORD, "MILLRACE_SYSADMIN_PASSWORD": PASSWORD}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [self.binary, "serve", "--data", self.data, *addresses, *self.flags],
                env=os.environ | passwords,
                stdout=log,
                stderr=log,
            )
        self.http_port, self.mqtt_port = map(int, eventually("the server is up", self._ports))

    def _ports(self):
        printed = self.log.read_text()
        assert self.process.poll() is None, printed
        found = [re.search(rf"{name} +\S+:(\d+)\n", printed) for name in ("HTTP", "MQTT")]
        return all(found) and [match[1] for match in found]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log.read_text()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
