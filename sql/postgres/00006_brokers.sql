-- +goose Up
CREATE TABLE broker_session (
    broker      TEXT PRIMARY KEY,
    -- The filters that the broker's session holds, as a JSON array.
    filters     TEXT NOT NULL,
    -- broker_message covers what arrived before this time, in Unix nanoseconds.
    noted_until BIGINT NOT NULL
);

-- Hashes by which a retained message is known again. A subject is a topic and a device code.
CREATE TABLE broker_message (
    broker        TEXT NOT NULL,
    subject       BIGINT NOT NULL,
    last_hash     BIGINT NOT NULL,
    retained_hash BIGINT NOT NULL,
    PRIMARY KEY (broker, subject)
);
