-- +goose Up
-- A row waits here until its originator's lane has taken it.
CREATE TABLE pending_event (
    seq             BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_time    BIGINT NOT NULL,
    type            TEXT NOT NULL,
    tenant_id       TEXT COLLATE "C" NOT NULL,
    customer_id     TEXT COLLATE "C" NOT NULL,
    originator_type TEXT NOT NULL,
    originator_id   TEXT COLLATE "C" NOT NULL,
    lane_key        BIGINT NOT NULL,
    metadata        TEXT NOT NULL,
    data            TEXT NOT NULL
);
