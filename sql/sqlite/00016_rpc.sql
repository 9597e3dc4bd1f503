-- +goose Up
CREATE TABLE rpc (
    id              TEXT PRIMARY KEY,
    created_time    INTEGER NOT NULL,
    tenant_id       TEXT NOT NULL,
    device_id       TEXT NOT NULL,
    number          INTEGER NOT NULL, -- counts the device's calls, and gives the request id
    one_way         BOOLEAN NOT NULL,
    method          TEXT NOT NULL,
    params          TEXT NOT NULL,
    additional_info TEXT NOT NULL,
    expiration_time INTEGER NOT NULL,
    retries         INTEGER NOT NULL,
    failures        INTEGER NOT NULL,
    status          TEXT NOT NULL,
    response        TEXT NOT NULL,
    finished        BOOLEAN NOT NULL
);
CREATE INDEX rpc_pending ON rpc (number) WHERE NOT finished;
CREATE INDEX rpc_by_device ON rpc (device_id, number);
CREATE INDEX rpc_by_tenant ON rpc (tenant_id, created_time);

-- No call to a device has had a number above its position plus the margin.
CREATE TABLE rpc_counter (
    device_id TEXT PRIMARY KEY,
    position  INTEGER NOT NULL
);
CREATE TABLE rpc_margin (
    margin INTEGER NOT NULL
);
INSERT INTO rpc_margin (margin) VALUES (0);

INSERT INTO rpc_counter (device_id, position) SELECT target, last_request_id FROM command_target WHERE kind = 'rpc';
DELETE FROM command_target WHERE kind = 'rpc';
