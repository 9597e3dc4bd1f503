-- +goose Up
-- A reference to nothing (no customer, the system's tenant) is the nil UUID, not NULL.
CREATE TABLE tenant (
    id              TEXT PRIMARY KEY,
    created_time    INTEGER NOT NULL,
    version         INTEGER NOT NULL,
    title           TEXT NOT NULL,
    additional_info TEXT
);

CREATE TABLE customer (
    id              TEXT PRIMARY KEY,
    created_time    INTEGER NOT NULL,
    tenant_id       TEXT NOT NULL REFERENCES tenant (id),
    version         INTEGER NOT NULL,
    title           TEXT NOT NULL,
    additional_info TEXT,
    UNIQUE (tenant_id, title)
);

-- "user" is a reserved word in PostgreSQL.
CREATE TABLE tb_user (
    id              TEXT PRIMARY KEY,
    created_time    INTEGER NOT NULL,
    tenant_id       TEXT NOT NULL,
    version         INTEGER NOT NULL,
    customer_id     TEXT NOT NULL,
    email           TEXT NOT NULL UNIQUE,
    authority       TEXT NOT NULL,
    first_name      TEXT,
    last_name       TEXT,
    phone           TEXT,
    additional_info TEXT,
    operator        BOOLEAN NOT NULL
);
CREATE INDEX tb_user_by_tenant ON tb_user (tenant_id, customer_id);

CREATE TABLE user_credentials (
    user_id       TEXT PRIMARY KEY REFERENCES tb_user (id) ON DELETE CASCADE,
    enabled       BOOLEAN NOT NULL,
    password_hash TEXT NOT NULL,
    -- Tokens carry this number, so raising it revokes them.
    generation    INTEGER NOT NULL
);

CREATE TABLE api_key (
    id              TEXT PRIMARY KEY,
    created_time    INTEGER NOT NULL,
    tenant_id       TEXT NOT NULL,
    user_id         TEXT NOT NULL REFERENCES tb_user (id) ON DELETE CASCADE,
    description     TEXT NOT NULL,
    enabled         BOOLEAN NOT NULL,
    expiration_time INTEGER NOT NULL,
    value_hash      TEXT NOT NULL UNIQUE
);
CREATE INDEX api_key_by_user ON api_key (user_id);

CREATE TABLE signing_key (
    purpose TEXT PRIMARY KEY,
    secret  BLOB NOT NULL
);

CREATE TABLE device_profile (
    id                         TEXT PRIMARY KEY,
    created_time               INTEGER NOT NULL,
    tenant_id                  TEXT NOT NULL REFERENCES tenant (id),
    version                    INTEGER NOT NULL,
    name                       TEXT NOT NULL,
    description                TEXT,
    image                      TEXT,
    is_default                 BOOLEAN NOT NULL,
    type                       TEXT NOT NULL,
    transport_type             TEXT NOT NULL,
    provision_type             TEXT NOT NULL,
    provision_device_key       TEXT UNIQUE,
    default_rule_chain_id      TEXT NOT NULL,
    default_edge_rule_chain_id TEXT NOT NULL,
    default_dashboard_id       TEXT NOT NULL,
    default_queue_name         TEXT,
    firmware_id                TEXT NOT NULL,
    software_id                TEXT NOT NULL,
    profile_data               TEXT,
    pipeline                   TEXT NOT NULL,
    earlier_pipelines          TEXT,
    UNIQUE (tenant_id, name)
);
CREATE UNIQUE INDEX device_profile_one_default ON device_profile (tenant_id) WHERE is_default;

CREATE TABLE device (
    id                TEXT PRIMARY KEY,
    created_time      INTEGER NOT NULL,
    tenant_id         TEXT NOT NULL REFERENCES tenant (id),
    version           INTEGER NOT NULL,
    customer_id       TEXT NOT NULL,
    device_profile_id TEXT NOT NULL REFERENCES device_profile (id),
    name              TEXT NOT NULL,
    -- The name trimmed and in lower case.
    folded_name       TEXT NOT NULL,
    -- The profile's name.
    type              TEXT NOT NULL,
    label             TEXT,
    firmware_id       TEXT NOT NULL,
    software_id       TEXT NOT NULL,
    device_data       TEXT,
    additional_info   TEXT,
    lane_key          INTEGER NOT NULL,
    UNIQUE (tenant_id, name)
);
CREATE INDEX device_by_tenant ON device (tenant_id, id);
CREATE INDEX device_by_time ON device (tenant_id, created_time, id);
CREATE INDEX device_by_folded_name ON device (tenant_id, folded_name);
CREATE INDEX device_by_profile ON device (device_profile_id);

-- An index of additional_info.aliases, trimmed and in lower case.
CREATE TABLE device_alias (
    tenant_id    TEXT NOT NULL,
    folded_alias TEXT NOT NULL,
    device_id    TEXT NOT NULL REFERENCES device (id) ON DELETE CASCADE,
    PRIMARY KEY (tenant_id, folded_alias)
);
CREATE INDEX device_alias_by_device ON device_alias (device_id);

CREATE TABLE device_credentials (
    device_id         TEXT PRIMARY KEY REFERENCES device (id) ON DELETE CASCADE,
    id                TEXT NOT NULL,
    created_time      INTEGER NOT NULL,
    version           INTEGER NOT NULL,
    credentials_type  TEXT NOT NULL,
    credentials_id    TEXT NOT NULL UNIQUE,
    credentials_value TEXT
);

CREATE TABLE audit_log (
    id                     TEXT PRIMARY KEY,
    created_time           INTEGER NOT NULL,
    tenant_id              TEXT NOT NULL,
    customer_id            TEXT NOT NULL,
    entity_type            TEXT NOT NULL,
    entity_id              TEXT NOT NULL,
    entity_name            TEXT NOT NULL,
    user_id                TEXT NOT NULL,
    user_name              TEXT NOT NULL,
    action_type            TEXT NOT NULL,
    action_data            TEXT NOT NULL,
    action_status          TEXT NOT NULL,
    action_failure_details TEXT NOT NULL
);
CREATE INDEX audit_log_by_tenant ON audit_log (tenant_id, created_time);
CREATE INDEX audit_log_by_entity ON audit_log (entity_id, created_time);
