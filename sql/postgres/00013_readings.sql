-- +goose Up
-- An entity waits here until its history and latest values are deleted too.
CREATE TABLE deleted_entity (
    id TEXT COLLATE "C" PRIMARY KEY
);

-- Points that were written with a time to live.
CREATE TABLE expiring_points (
    seq       BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    due_time  BIGINT NOT NULL,
    entity_id TEXT COLLATE "C" NOT NULL,
    points    TEXT NOT NULL
);
CREATE INDEX expiring_points_due ON expiring_points (due_time);
CREATE INDEX expiring_points_entity ON expiring_points (entity_id);
