-- +goose Up
-- A row waits here until its originator's lane has taken it.
CREATE TABLE pending_event (
    seq             INTEGER PRIMARY KEY,
    created_time    INTEGER NOT NULL,
    type            TEXT NOT NULL,
    tenant_id       TEXT NOT NULL,
    customer_id     TEXT NOT NULL,
    originator_type TEXT NOT NULL,
    originator_id   TEXT NOT NULL,
    lane_key        INTEGER NOT NULL,
    metadata        TEXT NOT NULL,
    data            TEXT NOT NULL
);
