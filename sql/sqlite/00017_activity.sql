-- +goose Up
-- The times, in Unix milliseconds, in which Millrace listened. Only they count as a device's silence.
CREATE TABLE activity_span (
    began INTEGER PRIMARY KEY,
    ended INTEGER NOT NULL
);
