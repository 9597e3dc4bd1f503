-- +goose Up
-- A provisioned device is here until it first logs in. The digest is of the request that may be repeated meanwhile.
CREATE TABLE provision_retry (
    device_id TEXT PRIMARY KEY REFERENCES device (id) ON DELETE CASCADE,
    digest    TEXT NOT NULL
);

CREATE TABLE claim_offer (
    device_id       TEXT PRIMARY KEY REFERENCES device (id) ON DELETE CASCADE,
    secret_digest   TEXT NOT NULL,
    expiration_time INTEGER NOT NULL
);

-- The package of each type that a device was last told of. Times in the ota tables are Unix nanoseconds.
CREATE TABLE ota_announced (
    device_id   TEXT NOT NULL REFERENCES device (id) ON DELETE CASCADE,
    type        TEXT NOT NULL,
    package_id  TEXT NOT NULL,
    assigned_at INTEGER NOT NULL,
    PRIMARY KEY (device_id, type)
);

-- Devices whose packages may have changed. One may be queued before its row is written, or be deleted meanwhile.
CREATE TABLE ota_queue (
    seq         INTEGER PRIMARY KEY AUTOINCREMENT,
    device_id   TEXT NOT NULL,
    assigned_at INTEGER NOT NULL
);

-- Profiles whose packages have changed, each with the last of its devices, by id, that has been seen to.
CREATE TABLE ota_rollout (
    profile_id  TEXT PRIMARY KEY REFERENCES device_profile (id) ON DELETE CASCADE,
    assigned_at INTEGER NOT NULL,
    reached     TEXT NOT NULL
);
DROP INDEX device_by_profile;
CREATE INDEX device_by_profile ON device (device_profile_id, id);

-- No device has been told of what was assigned so far.
INSERT INTO ota_rollout SELECT DISTINCT device_profile_id, unixepoch() * 1000000000, '' FROM ota_package;
