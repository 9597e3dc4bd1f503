-- +goose Up
CREATE TABLE command (
    seq              INTEGER PRIMARY KEY, -- the order of sending
    id               TEXT NOT NULL UNIQUE,
    tenant_id        TEXT NOT NULL,
    device_id        TEXT NOT NULL,
    trace_id         TEXT NOT NULL,
    name             TEXT NOT NULL,
    kind             TEXT NOT NULL,
    target           TEXT NOT NULL,
    request_id       INTEGER NOT NULL,
    body             TEXT NOT NULL,
    unsafe_to_repeat BOOLEAN NOT NULL,
    pace             INTEGER NOT NULL, -- nanoseconds
    state            TEXT NOT NULL,
    attempts         INTEGER NOT NULL,
    error            TEXT NOT NULL,
    created_time     INTEGER NOT NULL,
    expiration_time  INTEGER NOT NULL,
    finished_time    INTEGER NOT NULL
);
CREATE INDEX command_unfinished ON command (seq) WHERE finished_time = 0;
CREATE INDEX command_by_trace ON command (trace_id);
CREATE INDEX command_by_tenant ON command (tenant_id, created_time);
CREATE INDEX command_by_device ON command (device_id, created_time);

-- Kept apart from command, so that deleting old commands never reuses a request id.
CREATE TABLE command_target (
    kind            TEXT NOT NULL,
    target          TEXT NOT NULL,
    last_request_id INTEGER NOT NULL,
    PRIMARY KEY (kind, target)
);

CREATE TABLE action (
    id               TEXT PRIMARY KEY,
    created_time     INTEGER NOT NULL,
    tenant_id        TEXT NOT NULL,
    name             TEXT NOT NULL,
    alarm_type       TEXT NOT NULL,
    alarm_change     TEXT NOT NULL,
    rpc              TEXT,
    serial           TEXT,
    lifetime_ms      INTEGER NOT NULL,
    unsafe_to_repeat BOOLEAN NOT NULL
);
CREATE INDEX action_by_tenant ON action (tenant_id, created_time);
