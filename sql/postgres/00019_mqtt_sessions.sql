-- +goose Up
-- The MQTT sessions that outlast their connections.
CREATE TABLE mqtt_session (
    device_id     TEXT COLLATE "C" NOT NULL REFERENCES device (id) ON DELETE CASCADE,
    client        TEXT COLLATE "C" NOT NULL, -- a digest of the client id, which may be a credential
    lifetime      BIGINT NOT NULL, -- in seconds
    subscriptions TEXT NOT NULL,
    PRIMARY KEY (device_id, client)
);
