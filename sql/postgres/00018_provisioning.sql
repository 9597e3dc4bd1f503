-- +goose Up
-- A provisioned device is here until it first logs in. The digest is of the request that may be repeated meanwhile.
CREATE TABLE provision_retry (
    device_id TEXT COLLATE "C" PRIMARY KEY REFERENCES device (id) ON DELETE CASCADE,
    digest    TEXT COLLATE "C" NOT NULL
);

CREATE TABLE claim_offer (
    device_id       TEXT COLLATE "C" PRIMARY KEY REFERENCES device (id) ON DELETE CASCADE,
    secret_digest   TEXT COLLATE "C" NOT NULL,
    expiration_time BIGINT NOT NULL
);

-- The package of each type that a device was last told of. Times in the ota tables are Unix nanoseconds.
CREATE TABLE ota_announced (
    device_id   TEXT COLLATE "C" NOT NULL REFERENCES device (id) ON DELETE CASCADE,
    type        TEXT COLLATE "C" NOT NULL,
    package_id  TEXT COLLATE "C" NOT NULL,
    assigned_at BIGINT NOT NULL,
    PRIMARY KEY (device_id, type)
);

-- Devices whose packages may have changed. One may be queued before its row is written, or be deleted meanwhile.
CREATE TABLE ota_queue (
    seq         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    device_id   TEXT COLLATE "C" NOT NULL,
    assigned_at BIGINT NOT NULL
);

-- Profiles whose packages have changed, each with the last of its devices, by id, that has been seen to.
CREATE TABLE ota_rollout (
    profile_id  TEXT COLLATE "C" PRIMARY KEY REFERENCES device_profile (id) ON DELETE CASCADE,
    assigned_at BIGINT NOT NULL,
    reached     TEXT COLLATE "C" NOT NULL
);
DROP INDEX device_by_profile;
CREATE INDEX device_by_profile ON device (device_profile_id, id);

-- No device has been told of what was assigned so far.
INSERT INTO ota_rollout SELECT DISTINCT device_profile_id, EXTRACT(EPOCH FROM now())::BIGINT * 1000000000, '' FROM ota_package;
