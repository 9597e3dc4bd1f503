-- +goose Up
CREATE TABLE asset_profile (
    id                         TEXT PRIMARY KEY,
    created_time               INTEGER NOT NULL,
    tenant_id                  TEXT NOT NULL REFERENCES tenant (id),
    version                    INTEGER NOT NULL,
    name                       TEXT NOT NULL,
    description                TEXT,
    is_default                 BOOLEAN NOT NULL,
    default_rule_chain_id      TEXT NOT NULL,
    default_edge_rule_chain_id TEXT NOT NULL,
    default_dashboard_id       TEXT NOT NULL,
    default_queue_name         TEXT,
    image                      TEXT,
    UNIQUE (tenant_id, name)
);
CREATE UNIQUE INDEX asset_profile_one_default ON asset_profile (tenant_id) WHERE is_default;

CREATE TABLE asset (
    id               TEXT PRIMARY KEY,
    created_time     INTEGER NOT NULL,
    tenant_id        TEXT NOT NULL REFERENCES tenant (id),
    version          INTEGER NOT NULL,
    customer_id      TEXT NOT NULL,
    asset_profile_id TEXT NOT NULL REFERENCES asset_profile (id),
    name             TEXT NOT NULL,
    -- The profile's name.
    type             TEXT NOT NULL,
    label            TEXT,
    additional_info  TEXT,
    UNIQUE (tenant_id, name)
);
CREATE INDEX asset_by_tenant ON asset (tenant_id, id);
CREATE INDEX asset_by_time ON asset (tenant_id, created_time, id);
CREATE INDEX asset_by_customer ON asset (tenant_id, customer_id, id);
CREATE INDEX asset_by_profile ON asset (asset_profile_id);

CREATE TABLE entity_view (
    id              TEXT PRIMARY KEY,
    created_time    INTEGER NOT NULL,
    tenant_id       TEXT NOT NULL REFERENCES tenant (id),
    version         INTEGER NOT NULL,
    customer_id     TEXT NOT NULL,
    name            TEXT NOT NULL,
    type            TEXT NOT NULL,
    target_type     TEXT NOT NULL,
    target_id       TEXT NOT NULL,
    keys            TEXT NOT NULL,
    start_time_ms   INTEGER NOT NULL,
    end_time_ms     INTEGER NOT NULL,
    additional_info TEXT,
    UNIQUE (tenant_id, name)
);
CREATE INDEX entity_view_by_customer ON entity_view (tenant_id, customer_id, id);
CREATE INDEX entity_view_by_target ON entity_view (target_id);

CREATE TABLE dashboard (
    id                 TEXT PRIMARY KEY,
    created_time       INTEGER NOT NULL,
    tenant_id          TEXT NOT NULL REFERENCES tenant (id),
    version            INTEGER NOT NULL,
    title              TEXT NOT NULL,
    mobile_hide        BOOLEAN NOT NULL,
    mobile_order       INTEGER,
    -- A JSON array, as the API writes it.
    assigned_customers TEXT,
    image              TEXT,
    configuration      TEXT,
    resources          TEXT
);
CREATE INDEX dashboard_by_tenant ON dashboard (tenant_id, id);

CREATE TABLE ota_package (
    id                 TEXT PRIMARY KEY,
    created_time       INTEGER NOT NULL,
    tenant_id          TEXT NOT NULL REFERENCES tenant (id),
    version            INTEGER NOT NULL,
    device_profile_id  TEXT NOT NULL,
    type               TEXT NOT NULL,
    title              TEXT NOT NULL,
    -- What the API calls the package's version.
    release_name       TEXT NOT NULL,
    tag                TEXT NOT NULL,
    url                TEXT,
    file_name          TEXT,
    content_type       TEXT,
    checksum_algorithm TEXT,
    checksum           TEXT,
    data_size          INTEGER,
    upload_id          TEXT NOT NULL,
    additional_info    TEXT,
    UNIQUE (tenant_id, title, release_name)
);
CREATE INDEX ota_package_by_profile ON ota_package (device_profile_id);

-- A file counts once its package names the upload.
CREATE TABLE ota_chunk (
    package_id TEXT NOT NULL REFERENCES ota_package (id) ON DELETE CASCADE,
    upload_id  TEXT NOT NULL,
    number     INTEGER NOT NULL,
    data       BLOB NOT NULL,
    PRIMARY KEY (package_id, upload_id, number)
);

-- These references were not checked before, and had nothing to refer to.
UPDATE device_profile SET default_dashboard_id = '00000000-0000-0000-0000-000000000000', firmware_id = '00000000-0000-0000-0000-000000000000',
    software_id = '00000000-0000-0000-0000-000000000000';
UPDATE device SET firmware_id = '00000000-0000-0000-0000-000000000000', software_id = '00000000-0000-0000-0000-000000000000'
    WHERE firmware_id <> '00000000-0000-0000-0000-000000000000' OR software_id <> '00000000-0000-0000-0000-000000000000';

ALTER TABLE device ADD COLUMN active BOOLEAN NOT NULL DEFAULT FALSE;

-- A copy that only serves to sort by, since no index can order a join. The triggers keep it.
ALTER TABLE device ADD COLUMN customer_title TEXT NOT NULL DEFAULT '';
UPDATE device SET customer_title = customer.title FROM customer WHERE customer.id = device.customer_id;

-- +goose StatementBegin
CREATE TRIGGER device_created AFTER INSERT ON device WHEN NEW.customer_id <> '00000000-0000-0000-0000-000000000000' BEGIN
    UPDATE device SET customer_title = COALESCE((SELECT title FROM customer WHERE id = NEW.customer_id), '') WHERE id = NEW.id;
END;
CREATE TRIGGER device_assigned AFTER UPDATE OF customer_id ON device WHEN NEW.customer_id <> OLD.customer_id BEGIN
    UPDATE device SET customer_title = COALESCE((SELECT title FROM customer WHERE id = NEW.customer_id), '') WHERE id = NEW.id;
END;
CREATE TRIGGER customer_renamed AFTER UPDATE OF title ON customer WHEN NEW.title <> OLD.title BEGIN
    UPDATE device SET customer_title = NEW.title WHERE tenant_id = NEW.tenant_id AND customer_id = NEW.id;
END;
-- +goose StatementEnd

-- What textSearch looks in: the name and the label in lower case. The server fills it in where it is NULL.
ALTER TABLE device ADD COLUMN search_text TEXT;
UPDATE device SET search_text = folded_name WHERE label IS NULL;

-- An index for each order of the list. Each ends in what filters and textSearch test, so that only a page's rows are read.
DROP INDEX device_by_tenant;
DROP INDEX device_by_time;
CREATE INDEX device_by_tenant ON device (tenant_id, id, search_text, active, type, device_profile_id);
CREATE INDEX device_by_time ON device (tenant_id, created_time, id, search_text, active, type, device_profile_id);
CREATE INDEX device_by_name ON device (tenant_id, (name || ''), id, search_text, active, type, device_profile_id);
CREATE INDEX device_by_label ON device (tenant_id, label, id, search_text, active, type, device_profile_id);
CREATE INDEX device_by_type ON device (tenant_id, type, id, search_text, active, device_profile_id);
CREATE INDEX device_by_activity ON device (tenant_id, active, id, search_text, type, device_profile_id);
CREATE INDEX device_by_customer_title ON device (tenant_id, customer_title, id, search_text, active, type, device_profile_id);
CREATE INDEX device_by_customer ON device (tenant_id, customer_id, id);
