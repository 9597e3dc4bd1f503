-- +goose Up
-- Tenants and their profiles belong to the system, so their tenant_id is the nil UUID.
CREATE TABLE tenant_profile (
    id                      TEXT PRIMARY KEY,
    created_time            INTEGER NOT NULL,
    tenant_id               TEXT NOT NULL,
    version                 INTEGER NOT NULL,
    name                    TEXT NOT NULL UNIQUE,
    description             TEXT,
    is_default              BOOLEAN NOT NULL,
    isolated_tb_rule_engine BOOLEAN NOT NULL,
    profile_data            TEXT NOT NULL
);
CREATE UNIQUE INDEX tenant_profile_one_default ON tenant_profile (tenant_id) WHERE is_default;
INSERT INTO tenant_profile VALUES ('00000000-0000-7000-8000-000000000001', unixepoch() * 1000, '00000000-0000-0000-0000-000000000000',
    1, 'Default', 'No limits', TRUE, FALSE, '{"configuration":{"type":"DEFAULT"},"queueConfiguration":null}');

ALTER TABLE tenant ADD COLUMN tenant_id TEXT NOT NULL DEFAULT '00000000-0000-0000-0000-000000000000';
ALTER TABLE tenant ADD COLUMN tenant_profile_id TEXT NOT NULL DEFAULT '00000000-0000-7000-8000-000000000001';
-- Set while the tenant is being deleted, which takes many transactions.
ALTER TABLE tenant ADD COLUMN closed BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE tenant ADD COLUMN region TEXT;
ALTER TABLE tenant ADD COLUMN country TEXT;
ALTER TABLE tenant ADD COLUMN state TEXT;
ALTER TABLE tenant ADD COLUMN city TEXT;
ALTER TABLE tenant ADD COLUMN address TEXT;
ALTER TABLE tenant ADD COLUMN address2 TEXT;
ALTER TABLE tenant ADD COLUMN zip TEXT;
ALTER TABLE tenant ADD COLUMN phone TEXT;
ALTER TABLE tenant ADD COLUMN email TEXT;

ALTER TABLE customer ADD COLUMN country TEXT;
ALTER TABLE customer ADD COLUMN state TEXT;
ALTER TABLE customer ADD COLUMN city TEXT;
ALTER TABLE customer ADD COLUMN address TEXT;
ALTER TABLE customer ADD COLUMN address2 TEXT;
ALTER TABLE customer ADD COLUMN zip TEXT;
ALTER TABLE customer ADD COLUMN phone TEXT;
ALTER TABLE customer ADD COLUMN email TEXT;

-- Wrong passwords since the last right one; too many set locked.
ALTER TABLE user_credentials ADD COLUMN failed_logins INTEGER NOT NULL DEFAULT 0;
ALTER TABLE user_credentials ADD COLUMN locked BOOLEAN NOT NULL DEFAULT FALSE;

-- Set if someone other than its user was shown the key.
ALTER TABLE api_key ADD COLUMN delegated BOOLEAN NOT NULL DEFAULT FALSE;

-- A logout, kept until the last token of the session has expired.
CREATE TABLE ended_session (
    id              TEXT PRIMARY KEY,
    expiration_time INTEGER NOT NULL
);

-- At most one row, of JSON.
CREATE TABLE security_settings (document TEXT NOT NULL);

-- The users that a start has created, by the email that they were given. A row outlasts its user.
CREATE TABLE initial_user (
    email   TEXT PRIMARY KEY,
    user_id TEXT NOT NULL
);
INSERT INTO initial_user SELECT email, id FROM tb_user;
