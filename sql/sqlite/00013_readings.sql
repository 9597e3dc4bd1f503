-- +goose Up
-- An entity waits here until its history and latest values are deleted too.
CREATE TABLE deleted_entity (
    id TEXT PRIMARY KEY
);

-- Points that were written with a time to live.
CREATE TABLE expiring_points (
    seq       INTEGER PRIMARY KEY AUTOINCREMENT,
    due_time  INTEGER NOT NULL,
    entity_id TEXT NOT NULL,
    points    TEXT NOT NULL
);
CREATE INDEX expiring_points_due ON expiring_points (due_time);
CREATE INDEX expiring_points_entity ON expiring_points (entity_id);
