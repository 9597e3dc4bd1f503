-- +goose Up
CREATE TABLE alarm (
    id              TEXT COLLATE "C" PRIMARY KEY,
    created_time    BIGINT NOT NULL,
    tenant_id       TEXT COLLATE "C" NOT NULL,
    customer_id     TEXT COLLATE "C" NOT NULL,
    originator_type TEXT COLLATE "C" NOT NULL,
    originator_id   TEXT COLLATE "C" NOT NULL,
    type            TEXT COLLATE "C" NOT NULL,
    severity        TEXT COLLATE "C" NOT NULL,
    acknowledged    BOOLEAN NOT NULL,
    cleared         BOOLEAN NOT NULL,
    start_ts        BIGINT NOT NULL,
    end_ts          BIGINT NOT NULL,
    ack_ts          BIGINT NOT NULL,
    clear_ts        BIGINT NOT NULL,
    details         TEXT,
    propagation     TEXT NOT NULL,
    trace_id        TEXT COLLATE "C" NOT NULL,
    clear_trace_id  TEXT COLLATE "C" NOT NULL,
    sender_id       TEXT COLLATE "C" NOT NULL,
    version         BIGINT NOT NULL
);
CREATE UNIQUE INDEX alarm_one_active ON alarm (originator_id, type) WHERE NOT cleared;
CREATE INDEX alarm_by_originator ON alarm (originator_id, created_time);
CREATE INDEX alarm_by_tenant ON alarm (tenant_id, created_time);
CREATE INDEX alarm_by_trace ON alarm (trace_id);
CREATE INDEX alarm_by_clear_trace ON alarm (clear_trace_id) WHERE cleared;

-- What rules remember of each device, as a log of packed changes for each lane.
CREATE TABLE rule_state (
    lane    BIGINT NOT NULL,
    seq     BIGINT NOT NULL,
    changes BYTEA NOT NULL,
    PRIMARY KEY (lane, seq)
);
