-- +goose Up
CREATE TABLE relation (
    from_id         TEXT COLLATE "C" NOT NULL,
    type_group      TEXT COLLATE "C" NOT NULL,
    type            TEXT COLLATE "C" NOT NULL,
    to_id           TEXT COLLATE "C" NOT NULL,
    from_type       TEXT COLLATE "C" NOT NULL,
    to_type         TEXT COLLATE "C" NOT NULL,
    version         BIGINT NOT NULL,
    additional_info TEXT,
    PRIMARY KEY (from_id, type_group, type, to_id)
);
CREATE INDEX relation_by_target ON relation (to_id, type_group);
