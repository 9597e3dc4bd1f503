-- +goose Up
CREATE TABLE rpc (
    id              TEXT COLLATE "C" PRIMARY KEY,
    created_time    BIGINT NOT NULL,
    tenant_id       TEXT COLLATE "C" NOT NULL,
    device_id       TEXT COLLATE "C" NOT NULL,
    number          BIGINT NOT NULL, -- counts the device's calls, and gives the request id
    one_way         BOOLEAN NOT NULL,
    method          TEXT COLLATE "C" NOT NULL,
    params          TEXT NOT NULL,
    additional_info TEXT NOT NULL,
    expiration_time BIGINT NOT NULL,
    retries         BIGINT NOT NULL,
    failures        BIGINT NOT NULL,
    status          TEXT COLLATE "C" NOT NULL,
    response        TEXT NOT NULL,
    finished        BOOLEAN NOT NULL
);
CREATE INDEX rpc_pending ON rpc (number) WHERE NOT finished;
CREATE INDEX rpc_by_device ON rpc (device_id, number);
CREATE INDEX rpc_by_tenant ON rpc (tenant_id, created_time);

-- No call to a device has had a number above its position plus the margin.
CREATE TABLE rpc_counter (
    device_id TEXT COLLATE "C" PRIMARY KEY,
    position  BIGINT NOT NULL
);
CREATE TABLE rpc_margin (
    margin BIGINT NOT NULL
);
INSERT INTO rpc_margin (margin) VALUES (0);

INSERT INTO rpc_counter (device_id, position) SELECT target, last_request_id FROM command_target WHERE kind = 'rpc';
DELETE FROM command_target WHERE kind = 'rpc';
