-- +goose Up
CREATE TABLE alarm (
    id              TEXT PRIMARY KEY,
    created_time    INTEGER NOT NULL,
    tenant_id       TEXT NOT NULL,
    customer_id     TEXT NOT NULL,
    originator_type TEXT NOT NULL,
    originator_id   TEXT NOT NULL,
    type            TEXT NOT NULL,
    severity        TEXT NOT NULL,
    acknowledged    BOOLEAN NOT NULL,
    cleared         BOOLEAN NOT NULL,
    start_ts        INTEGER NOT NULL,
    end_ts          INTEGER NOT NULL,
    ack_ts          INTEGER NOT NULL,
    clear_ts        INTEGER NOT NULL,
    details         TEXT,
    propagation     TEXT NOT NULL,
    trace_id        TEXT NOT NULL,
    clear_trace_id  TEXT NOT NULL,
    sender_id       TEXT NOT NULL,
    version         INTEGER NOT NULL
);
CREATE UNIQUE INDEX alarm_one_active ON alarm (originator_id, type) WHERE NOT cleared;
CREATE INDEX alarm_by_originator ON alarm (originator_id, created_time);
CREATE INDEX alarm_by_tenant ON alarm (tenant_id, created_time);
CREATE INDEX alarm_by_trace ON alarm (trace_id);
CREATE INDEX alarm_by_clear_trace ON alarm (clear_trace_id) WHERE cleared;

-- What rules remember of each device, as a log of packed changes for each lane.
CREATE TABLE rule_state (
    lane    INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    changes BLOB NOT NULL,
    PRIMARY KEY (lane, seq)
);
