-- +goose Up
CREATE TABLE command (
    seq              BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, -- the order of sending
    id               TEXT COLLATE "C" NOT NULL UNIQUE,
    tenant_id        TEXT COLLATE "C" NOT NULL,
    device_id        TEXT COLLATE "C" NOT NULL,
    trace_id         TEXT COLLATE "C" NOT NULL,
    name             TEXT COLLATE "C" NOT NULL,
    kind             TEXT COLLATE "C" NOT NULL,
    target           TEXT COLLATE "C" NOT NULL,
    request_id       BIGINT NOT NULL,
    body             TEXT NOT NULL,
    unsafe_to_repeat BOOLEAN NOT NULL,
    pace             BIGINT NOT NULL, -- nanoseconds
    state            TEXT COLLATE "C" NOT NULL,
    attempts         BIGINT NOT NULL,
    error            TEXT NOT NULL,
    created_time     BIGINT NOT NULL,
    expiration_time  BIGINT NOT NULL,
    finished_time    BIGINT NOT NULL
);
CREATE INDEX command_unfinished ON command (seq) WHERE finished_time = 0;
CREATE INDEX command_by_trace ON command (trace_id);
CREATE INDEX command_by_tenant ON command (tenant_id, created_time);
CREATE INDEX command_by_device ON command (device_id, created_time);

-- Kept apart from command, so that deleting old commands never reuses a request id.
CREATE TABLE command_target (
    kind            TEXT COLLATE "C" NOT NULL,
    target          TEXT COLLATE "C" NOT NULL,
    last_request_id BIGINT NOT NULL,
    PRIMARY KEY (kind, target)
);

CREATE TABLE action (
    id               TEXT COLLATE "C" PRIMARY KEY,
    created_time     BIGINT NOT NULL,
    tenant_id        TEXT COLLATE "C" NOT NULL,
    name             TEXT COLLATE "C" NOT NULL,
    alarm_type       TEXT COLLATE "C" NOT NULL,
    alarm_change     TEXT COLLATE "C" NOT NULL,
    rpc              TEXT,
    serial           TEXT,
    lifetime_ms      BIGINT NOT NULL,
    unsafe_to_repeat BOOLEAN NOT NULL
);
CREATE INDEX action_by_tenant ON action (tenant_id, created_time);
