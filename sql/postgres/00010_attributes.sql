-- +goose Up
CREATE TABLE attribute (
    tenant_id TEXT COLLATE "C" NOT NULL,
    scope     TEXT COLLATE "C" NOT NULL,
    key       TEXT COLLATE "C" NOT NULL,
    entity_id TEXT COLLATE "C" NOT NULL,
    ts        BIGINT NOT NULL,
    -- 1 boolean, 2 integer, 3 double, 4 text, 5 JSON.
    kind      BIGINT NOT NULL,
    -- The value as UTF-8 text, which may hold NUL.
    value     BYTEA NOT NULL,
    PRIMARY KEY (entity_id, scope, key)
);
CREATE INDEX attribute_by_key ON attribute (tenant_id, scope, key);
