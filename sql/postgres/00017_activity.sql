-- +goose Up
-- The times, in Unix milliseconds, in which Millrace listened. Only they count as a device's silence.
CREATE TABLE activity_span (
    began BIGINT PRIMARY KEY,
    ended BIGINT NOT NULL
);
