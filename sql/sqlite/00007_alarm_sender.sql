-- +goose Up
ALTER TABLE alarm ADD COLUMN sender_id TEXT NOT NULL DEFAULT '';
