-- +goose Up
-- Rows lie in the order of their key, so that one key of a whole fleet is read in one sweep.
CREATE TABLE attribute (
    tenant_id TEXT NOT NULL,
    scope     TEXT NOT NULL,
    key       TEXT NOT NULL,
    entity_id TEXT NOT NULL,
    ts        INTEGER NOT NULL,
    -- 1 boolean, 2 integer, 3 double, 4 text, 5 JSON.
    kind      INTEGER NOT NULL,
    -- The value as UTF-8 text, which may hold NUL.
    value     BLOB NOT NULL,
    PRIMARY KEY (tenant_id, scope, key, entity_id)
) WITHOUT ROWID;
CREATE UNIQUE INDEX attribute_by_entity ON attribute (entity_id, scope, key);
