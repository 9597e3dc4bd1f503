"""Each test has a tenant of its own, and relies on nothing else in the stores."""

import pytest

from harness import PASSWORD, SYSADMIN

from .support import Client


@pytest.fixture(scope="session")
def sysadmin(millrace):
    client = Client(millrace.url)
    client.login(SYSADMIN, PASSWORD)
    return client


@pytest.fixture
def admin(sysadmin):
    return sysadmin.as_new_tenant()


@pytest.fixture
def pump(admin):
    return admin.add_device("pump-1", label="North pump")


@pytest.fixture
def customer(admin):
    return admin.save_customer({"title": "Waterworks"})


@pytest.fixture
def customer_user(admin, customer):
    return admin.as_new_user("CUSTOMER_USER", customerId=customer.id)
