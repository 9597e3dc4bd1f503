import pytest
from tb_rest_client.models.models_ce import (
    Customer,
    DefaultTenantProfileConfiguration,
    Tenant,
    TenantProfile,
    TenantProfileData,
)

from .support import NOBODY, PAGE, names, refused, text, unique


def limited(sysadmin, **limits):
    data = TenantProfileData(configuration=DefaultTenantProfileConfiguration(type="DEFAULT", **limits))
    return sysadmin.save_tenant_profile(TenantProfile(name=unique("Small"), profile_data=data))


def test_tenant(sysadmin):
    title = unique("Brewery")
    tenant = sysadmin.save_tenant(Tenant(title=title, region="Saxony", zip="01067"))
    default = sysadmin.get_default_tenant_profile_info()
    assert (tenant.name, tenant.zip, tenant.version, tenant.id.entity_type) == (title, "01067", 1, "TENANT")
    assert tenant.tenant_profile_id.id == default.id.id

    tenant.city = "Dresden"
    assert sysadmin.save_tenant(tenant).version == 2
    assert sysadmin.get_tenant_by_id(tenant.id).city == "Dresden"
    assert sysadmin.get_tenant_info_by_id(tenant.id).tenant_profile_name == default.name
    assert names(sysadmin.get_tenants(**PAGE, text_search=title.upper())) == [title]
    assert names(sysadmin.get_tenant_infos(**PAGE, text_search=title)) == [title]
    assert names(sysadmin.get_tenants_by_ids([tenant.id.id])) == [title]

    sysadmin.delete_tenant(tenant.id)
    with refused(404, 32):
        sysadmin.get_tenant_by_id(tenant.id)


def test_tenant_profile(sysadmin):
    profile = limited(sysadmin, max_devices=2)
    assert (profile.default, profile.profile_data.configuration["maxDevices"]) == (False, 2)
    profile.description = "For trials"
    sysadmin.save_tenant_profile(profile)
    assert sysadmin.get_tenant_profile_by_id(profile.id).description == "For trials"
    assert sysadmin.get_tenant_profile_info_by_id(profile.id).name == profile.name
    assert names(sysadmin.get_tenant_profiles(**PAGE, text_search=profile.name)) == [profile.name]
    assert names(sysadmin.get_tenant_profile_infos(**PAGE, text_search=profile.name)) == [profile.name]
    assert names(sysadmin.get_tenant_profiles_by_ids([profile.id.id])) == [profile.name]

    former = sysadmin.get_default_tenant_profile_info()
    try:
        assert sysadmin.set_default_tenant_profile(profile.id).default
        with refused(400, 31, "efault"):
            sysadmin.delete_tenant_profile(profile.id)
    finally:
        sysadmin.set_default_tenant_profile(former.id)
    sysadmin.delete_tenant_profile(profile.id)
    with refused(404, 32):
        sysadmin.get_tenant_profile_info_by_id(profile.id)


def test_count_limit_is_enforced_and_shown(sysadmin):
    admin = sysadmin.as_new_tenant(tenantProfileId=limited(sysadmin, max_devices=2, max_assets=5).id)
    first, _ = admin.add_device("pump-1"), admin.add_device("pump-2")
    with refused(403, 41) as body:
        admin.add_device("pump-3")
    assert (body["entityType"], body["limit"]) == ("DEVICE", 2)
    usage = admin.get_tenant_usage_info()
    assert (usage.devices, usage.max_devices, usage.assets, usage.max_assets, usage.users) == (2, 2, 0, 5, 1)

    admin.delete_device(first.id)
    assert admin.add_device("pump-3").name == "pump-3"


def test_rate_limit_holds_for_one_tenant(sysadmin, admin):
    profile = limited(sysadmin, tenant_server_rest_limits_configuration="3:3600")
    busy = sysadmin.as_new_tenant(tenantProfileId=profile.id)
    for _ in range(3):
        assert busy.get_user().authority == "TENANT_ADMIN"
    with refused(429, 33):
        busy.get_user()
    assert admin.get_user().authority == "TENANT_ADMIN"
    with refused(400, 31, "tenantServerRestLimitsConfiguration"):
        limited(sysadmin, tenant_server_rest_limits_configuration="often")


def test_customer(admin):
    customer = admin.save_customer(Customer(title="Waterworks", email="desk@example.com"))
    assert (customer.name, customer.tenant_id.id) == ("Waterworks", admin.get_user().tenant_id.id)
    customer.phone = "+4930123456"
    admin.save_customer(customer)
    assert admin.get_customer_by_id(customer.id).phone == "+4930123456"
    assert admin.get_tenant_customer("Waterworks").id.id == customer.id.id
    assert text(admin.get_customer_title_by_id(customer.id)) == "Waterworks"
    assert admin.get_short_customer_info_by_id(customer.id) == {"title": "Waterworks", "isPublic": False}
    assert names(admin.get_customers(**PAGE)) == names(admin.get_customers_by_ids([customer.id.id])) == ["Waterworks"]
    with refused(400, 31, "title"):
        admin.save_customer(Customer(title="Waterworks"))


def test_a_deleted_customer_takes_its_users_and_leaves_its_devices(admin, pump, customer, customer_user):
    admin.assign_device_to_customer(customer.id, pump.id)
    admin.delete_customer(customer.id)
    assert admin.get_device_by_id(pump.id).customer_id.id == NOBODY
    with refused(401, 11):
        customer_user.get_user()


@pytest.mark.parametrize("by_itself", [False, True])
def test_a_deleted_tenant_frees_its_emails_and_tokens(sysadmin, admin, by_itself):
    user, token = admin.get_user(), unique("token")
    admin.save_device({"name": "pump-1"}, access_token=token)
    (admin if by_itself else sysadmin).delete_tenant(user.tenant_id)
    with refused(401, 11):
        admin.get_user()
    heir = sysadmin.as_new_tenant()
    assert heir.add_user("TENANT_ADMIN", email=user.email).email == user.email
    device = heir.save_device({"name": "pump-1"}, access_token=token)
    assert heir.get_device_credentials_by_device_id(device.id).credentials_id == token
