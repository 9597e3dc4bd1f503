-- +goose Up
CREATE TABLE entity_event (
    id           TEXT PRIMARY KEY,
    created_time INTEGER NOT NULL,
    tenant_id    TEXT NOT NULL,
    entity_type  TEXT NOT NULL,
    entity_id    TEXT NOT NULL,
    type         TEXT NOT NULL,
    body         TEXT NOT NULL
);
CREATE INDEX entity_event_by_entity ON entity_event (entity_id, type, id);
CREATE INDEX entity_event_by_time ON entity_event (created_time);

CREATE INDEX audit_log_by_user ON audit_log (user_id, created_time);
CREATE INDEX audit_log_by_customer ON audit_log (customer_id, created_time);
