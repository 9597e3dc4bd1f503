-- +goose Up
CREATE TABLE relation (
    from_id         TEXT NOT NULL,
    type_group      TEXT NOT NULL,
    type            TEXT NOT NULL,
    to_id           TEXT NOT NULL,
    from_type       TEXT NOT NULL,
    to_type         TEXT NOT NULL,
    version         INTEGER NOT NULL,
    additional_info TEXT,
    PRIMARY KEY (from_id, type_group, type, to_id)
) WITHOUT ROWID;
CREATE INDEX relation_by_target ON relation (to_id, type_group);
