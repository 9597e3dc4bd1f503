import time

import pytest
from tb_rest_client.models.models_ce import ActivateUserRequest, ChangePasswordRequest, User

from harness import PASSWORD

from .support import NOBODY, PAGE, Client, names, refused, text, unique


def activate(admin, user):
    token = text(admin.get_activation_link(user.id)).split("activateToken=")[1]
    return admin.activate_user(ActivateUserRequest(token, PASSWORD), send_activation_mail=False)


def log_in(admin, user, password=PASSWORD):
    """The client raises nothing for a failed login: it is left without a token."""
    client = Client(admin.base_url)
    client.login(user.email, password)
    return client


@pytest.fixture
def ada(admin):
    user = admin.add_user("TENANT_ADMIN", firstName="Ada")
    activate(admin, user)
    return user


def test_three_authorities(sysadmin, admin, customer, customer_user):
    root = sysadmin.as_new_user("SYS_ADMIN").get_user()
    assert (root.authority, root.tenant_id.id, root.customer_id.id) == ("SYS_ADMIN", NOBODY, NOBODY)
    sysadmin.delete_user(root.id)

    boss, clerk = admin.get_user(), customer_user.get_user()
    assert (boss.authority, boss.customer_id.id, boss.name) == ("TENANT_ADMIN", NOBODY, boss.email)
    assert (clerk.authority, clerk.customer_id.id) == ("CUSTOMER_USER", customer.id.id)
    assert names(sysadmin.get_tenant_admins(boss.tenant_id, **PAGE)) == [boss.email]
    assert names(admin.get_users(**PAGE)) == sorted([boss.email, clerk.email])
    assert names(admin.get_customer_users(customer.id, **PAGE)) == [clerk.email]
    assert names(customer_user.get_users(**PAGE)) == names(admin.get_users_by_ids([clerk.id.id])) == [clerk.email]

    clerk.last_name = "Lovelace"
    assert customer_user.save_user(clerk, send_activation_mail=False).last_name == "Lovelace"
    with refused(403, 20):
        customer_user.get_user_by_id(boss.id)
    with refused(403, 20):
        admin.add_user("SYS_ADMIN")


def test_activation(admin):
    user = admin.save_user(User(email=unique("ada") + "@example.com", authority="TENANT_ADMIN"), True)
    assert log_in(admin, user).get_token() is None
    link, token = text(admin.get_activation_link(user.id)).split("=")
    assert link == admin.base_url + "/api/noauth/activate?activateToken"
    with refused(401, 45, "password"):
        admin.activate_user(ActivateUserRequest(token, "short"), False)
    assert admin.get_user_password_policy().minimum_length == 6

    assert admin.logged_in_with(activate(admin, user)).get_user().id.id == user.id.id
    assert admin.get_user_by_id(user.id).additional_info["userActivated"]
    with refused(409, 31):
        admin.check_activate_token(token)


def test_refresh_and_logout(admin, ada):
    client, elsewhere = log_in(admin, ada), log_in(admin, ada)
    assert client.token_info["exp"] == pytest.approx(time.time() + 9000, abs=60)
    client.refresh()
    assert client.get_user().first_name == "Ada"

    client.logout()
    with refused(401, 11):
        client.get_user()
    client.refresh()
    assert client.get_token() is None
    assert elsewhere.get_user().first_name == "Ada"


def test_a_new_password_ends_older_tokens(admin, ada):
    client = log_in(admin, ada)
    client.change_password(ChangePasswordRequest(PASSWORD, "another one"))
    with refused(401, 11):
        client.get_user()
    assert log_in(admin, ada, "another one").get_user().email == ada.email


def test_lockout(sysadmin, admin, ada):
    settings = sysadmin.get_security_settings()
    former, settings.max_failed_login_attempts = settings.max_failed_login_attempts, 1
    try:
        assert sysadmin.save_security_settings(settings).max_failed_login_attempts == 1
        for password in ("wrong", "wrong again", PASSWORD):
            assert log_in(admin, ada, password).get_token() is None
    finally:
        settings.max_failed_login_attempts = former
        sysadmin.save_security_settings(settings)
    assert admin.get_audit_logs_by_entity_id(ada.id, **PAGE, action_types="LOCKOUT").total_elements == 1

    admin.set_user_credentials_enabled(ada.id, True)
    assert log_in(admin, ada).get_user().email == ada.email
    admin.set_user_credentials_enabled(ada.id, False)
    assert log_in(admin, ada).get_token() is None


def test_api_keys(admin):
    """The client logs in with a key, but lacks the models to manage one."""
    user = admin.get_user()
    key = admin.call("POST", "/api/apiKey", {"userId": {"entityType": "USER", "id": user.id.id}, "enabled": True})
    assert key["value"].startswith("tb_")
    script, path = Client(admin.base_url), "/api/apiKey/" + key["id"]["id"]
    script.api_key_login(key["value"])
    assert script.get_user().email == user.email

    admin.call("PUT", path + "/description", "nightly")
    admin.call("PUT", path + "/enabled/false")
    [listed] = admin.call("GET", f"/api/apiKeys/{user.id.id}?pageSize=9&page=0")["data"]
    assert (listed["description"], listed["enabled"], listed.get("value")) == ("nightly", False, None)
    with refused(401, 10):
        script.get_user()
    admin.call("DELETE", path)
    assert admin.call("GET", f"/api/apiKeys/{user.id.id}?pageSize=9&page=0")["data"] == []


def test_visitors_read_what_is_public(admin, pump):
    private = admin.add_device("pump-2")
    visitor = Client(admin.base_url)
    visitor.public_login(admin.assign_device_to_public_customer(pump.id).customer_id.id)
    assert visitor.get_device_info_by_id(pump.id).customer_is_public
    with refused(403, 20):
        visitor.get_device_by_id(private.id)


def test_users_to_pick_from(admin, pump, customer, customer_user):
    boss, clerk = admin.get_user().email, customer_user.get_user().email
    admin.add_user("CUSTOMER_USER", customerId=admin.save_customer({"title": "Gasworks"}).id)
    admin.assign_device_to_customer(customer.id, pump.id)
    alarm = admin.add_alarm(pump)
    assert [user.email for user in admin.find_users_by_query(**PAGE, text_search=clerk).data] == [clerk]
    assert {user.email for user in admin.get_users_for_assign(alarm.id, **PAGE).data} == {boss, clerk}
    assert {user.email for user in customer_user.get_users_for_assign(alarm.id, **PAGE).data} == {clerk}
