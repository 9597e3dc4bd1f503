-- +goose Up
-- A reference to nothing (no customer, the system's tenant) is the nil UUID, not NULL.
CREATE TABLE tenant (
    id              TEXT COLLATE "C" PRIMARY KEY,
    created_time    BIGINT NOT NULL,
    version         BIGINT NOT NULL,
    title           TEXT COLLATE "C" NOT NULL,
    additional_info TEXT
);

CREATE TABLE customer (
    id              TEXT COLLATE "C" PRIMARY KEY,
    created_time    BIGINT NOT NULL,
    tenant_id       TEXT COLLATE "C" NOT NULL REFERENCES tenant (id),
    version         BIGINT NOT NULL,
    title           TEXT COLLATE "C" NOT NULL,
    additional_info TEXT,
    UNIQUE (tenant_id, title)
);

-- "user" is a reserved word in PostgreSQL.
CREATE TABLE tb_user (
    id              TEXT COLLATE "C" PRIMARY KEY,
    created_time    BIGINT NOT NULL,
    tenant_id       TEXT COLLATE "C" NOT NULL,
    version         BIGINT NOT NULL,
    customer_id     TEXT COLLATE "C" NOT NULL,
    email           TEXT COLLATE "C" NOT NULL UNIQUE,
    authority       TEXT COLLATE "C" NOT NULL,
    first_name      TEXT COLLATE "C",
    last_name       TEXT COLLATE "C",
    phone           TEXT,
    additional_info TEXT,
    operator        BOOLEAN NOT NULL
);
CREATE INDEX tb_user_by_tenant ON tb_user (tenant_id, customer_id);

CREATE TABLE user_credentials (
    user_id       TEXT COLLATE "C" PRIMARY KEY REFERENCES tb_user (id) ON DELETE CASCADE,
    enabled       BOOLEAN NOT NULL,
    password_hash TEXT NOT NULL,
    -- Tokens carry this number, so raising it revokes them.
    generation    BIGINT NOT NULL
);

CREATE TABLE api_key (
    id              TEXT COLLATE "C" PRIMARY KEY,
    created_time    BIGINT NOT NULL,
    tenant_id       TEXT COLLATE "C" NOT NULL,
    user_id         TEXT COLLATE "C" NOT NULL REFERENCES tb_user (id) ON DELETE CASCADE,
    description     TEXT COLLATE "C" NOT NULL,
    enabled         BOOLEAN NOT NULL,
    expiration_time BIGINT NOT NULL,
    value_hash      TEXT COLLATE "C" NOT NULL UNIQUE
);
CREATE INDEX api_key_by_user ON api_key (user_id);

CREATE TABLE signing_key (
    purpose TEXT COLLATE "C" PRIMARY KEY,
    secret  BYTEA NOT NULL
);

CREATE TABLE device_profile (
    id                         TEXT COLLATE "C" PRIMARY KEY,
    created_time               BIGINT NOT NULL,
    tenant_id                  TEXT COLLATE "C" NOT NULL REFERENCES tenant (id),
    version                    BIGINT NOT NULL,
    name                       TEXT COLLATE "C" NOT NULL,
    description                TEXT COLLATE "C",
    image                      TEXT,
    is_default                 BOOLEAN NOT NULL,
    type                       TEXT COLLATE "C" NOT NULL,
    transport_type             TEXT COLLATE "C" NOT NULL,
    provision_type             TEXT COLLATE "C" NOT NULL,
    provision_device_key       TEXT COLLATE "C" UNIQUE,
    default_rule_chain_id      TEXT COLLATE "C" NOT NULL,
    default_edge_rule_chain_id TEXT COLLATE "C" NOT NULL,
    default_dashboard_id       TEXT COLLATE "C" NOT NULL,
    default_queue_name         TEXT COLLATE "C",
    firmware_id                TEXT COLLATE "C" NOT NULL,
    software_id                TEXT COLLATE "C" NOT NULL,
    profile_data               TEXT,
    pipeline                   TEXT NOT NULL,
    earlier_pipelines          TEXT,
    UNIQUE (tenant_id, name)
);
CREATE UNIQUE INDEX device_profile_one_default ON device_profile (tenant_id) WHERE is_default;

CREATE TABLE device (
    id                TEXT COLLATE "C" PRIMARY KEY,
    created_time      BIGINT NOT NULL,
    tenant_id         TEXT COLLATE "C" NOT NULL REFERENCES tenant (id),
    version           BIGINT NOT NULL,
    customer_id       TEXT COLLATE "C" NOT NULL,
    device_profile_id TEXT COLLATE "C" NOT NULL REFERENCES device_profile (id),
    name              TEXT COLLATE "C" NOT NULL,
    -- The name trimmed and in lower case.
    folded_name       TEXT COLLATE "C" NOT NULL,
    -- The profile's name.
    type              TEXT COLLATE "C" NOT NULL,
    label             TEXT COLLATE "C",
    firmware_id       TEXT COLLATE "C" NOT NULL,
    software_id       TEXT COLLATE "C" NOT NULL,
    device_data       TEXT,
    additional_info   TEXT,
    lane_key          BIGINT NOT NULL,
    UNIQUE (tenant_id, name)
);
CREATE INDEX device_by_tenant ON device (tenant_id, id);
CREATE INDEX device_by_time ON device (tenant_id, created_time, id);
CREATE INDEX device_by_folded_name ON device (tenant_id, folded_name);
CREATE INDEX device_by_profile ON device (device_profile_id);

-- An index of additional_info.aliases, trimmed and in lower case.
CREATE TABLE device_alias (
    tenant_id    TEXT COLLATE "C" NOT NULL,
    folded_alias TEXT COLLATE "C" NOT NULL,
    device_id    TEXT COLLATE "C" NOT NULL REFERENCES device (id) ON DELETE CASCADE,
    PRIMARY KEY (tenant_id, folded_alias)
);
CREATE INDEX device_alias_by_device ON device_alias (device_id);

CREATE TABLE device_credentials (
    device_id         TEXT COLLATE "C" PRIMARY KEY REFERENCES device (id) ON DELETE CASCADE,
    id                TEXT COLLATE "C" NOT NULL,
    created_time      BIGINT NOT NULL,
    version           BIGINT NOT NULL,
    credentials_type  TEXT COLLATE "C" NOT NULL,
    credentials_id    TEXT COLLATE "C" NOT NULL UNIQUE,
    credentials_value TEXT
);

CREATE TABLE audit_log (
    id                     TEXT COLLATE "C" PRIMARY KEY,
    created_time           BIGINT NOT NULL,
    tenant_id              TEXT COLLATE "C" NOT NULL,
    customer_id            TEXT COLLATE "C" NOT NULL,
    entity_type            TEXT COLLATE "C" NOT NULL,
    entity_id              TEXT COLLATE "C" NOT NULL,
    entity_name            TEXT COLLATE "C" NOT NULL,
    user_id                TEXT COLLATE "C" NOT NULL,
    user_name              TEXT COLLATE "C" NOT NULL,
    action_type            TEXT COLLATE "C" NOT NULL,
    action_data            TEXT NOT NULL,
    action_status          TEXT COLLATE "C" NOT NULL,
    action_failure_details TEXT NOT NULL
);
CREATE INDEX audit_log_by_tenant ON audit_log (tenant_id, created_time);
CREATE INDEX audit_log_by_entity ON audit_log (entity_id, created_time);

-- Each transaction counts itself here, so that a process which has lost the answer to a commit can look it up.
CREATE TABLE last_commit (
    writer    TEXT COLLATE "C" PRIMARY KEY,
    number    BIGINT NOT NULL,
    opened_at TIMESTAMPTZ NOT NULL DEFAULT now()
);
