import time

import pytest
from tb_rest_client.models.models_ce import Dashboard

from .support import PAGE, names, refused

CONFIGURATION = {"widgets": {"w": {"config": {"title": "转速", "script": "return a < b && '<b>';"}}}, "n": 2**60}


@pytest.fixture
def dashboard(admin):
    return admin.save_dashboard(Dashboard(title="Pumps", configuration=CONFIGURATION, mobile_order=2))


def customers(dashboard):
    return sorted(customer.title for customer in dashboard.assigned_customers or [])


def test_dashboard(sysadmin, admin, dashboard):
    found = admin.get_dashboard_by_id(dashboard.id)
    assert (found.name, found.mobile_order, found.configuration) == ("Pumps", 2, CONFIGURATION)
    found.mobile_hide = True
    assert admin.save_dashboard(found).version == 2
    assert admin.get_dashboard_info_by_id(dashboard.id).mobile_hide
    assert names(admin.get_tenant_dashboards(**PAGE)) == ["Pumps"]
    assert names(admin.get_tenant_dashboards(**PAGE, mobile=True)) == []
    assert names(sysadmin.get_tenant_dashboards_v1(dashboard.tenant_id, **PAGE)) == ["Pumps"]
    assert admin.get_server_time() == pytest.approx(time.time() * 1000, abs=60_000)
    assert admin.get_max_datapoints_limit() == 50_000

    admin.delete_dashboard(dashboard.id)
    with refused(404, 32):
        admin.get_dashboard_by_id(dashboard.id)


def test_sharing(admin, dashboard, customer, customer_user):
    other = admin.save_customer({"title": "Gasworks"}).id.id
    shared = admin.assign_dashboard_to_customer(customer.id, dashboard.id)
    assert customers(admin.save_dashboard(shared)) == ["Waterworks"]
    assert customer_user.get_dashboard_by_id(dashboard.id).configuration == CONFIGURATION
    assert names(customer_user.get_customer_dashboards(customer.id, **PAGE)) == ["Pumps"]
    assert customers(admin.add_dashboard_customers(dashboard.id, [other])) == ["Gasworks", "Waterworks"]
    assert customers(admin.unassign_dashboard_from_customer(customer.id, dashboard.id)) == ["Gasworks"]
    with refused(403, 20):
        customer_user.get_dashboard_by_id(dashboard.id)

    assert customers(admin.remove_dashboard_customers(dashboard.id, [other])) == []
    assert admin.assign_dashboard_to_public_customer(dashboard.id).assigned_customers[0].public
    assert customers(admin.unassign_dashboard_from_public_customer(dashboard.id)) == []
    assert customers(admin.update_dashboard_customers(dashboard.id, [other])) == ["Gasworks"]
    assert customers(admin.update_dashboard_customers(dashboard.id, [])) == []
