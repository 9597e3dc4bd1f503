-- +goose Up
-- Facts about this installation, such as which backends hold its data.
CREATE TABLE installation (name TEXT PRIMARY KEY, value TEXT NOT NULL);
