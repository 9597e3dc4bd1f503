-- +goose Up
-- The MQTT sessions that outlast their connections.
CREATE TABLE mqtt_session (
    device_id     TEXT NOT NULL REFERENCES device (id) ON DELETE CASCADE,
    client        TEXT NOT NULL, -- a digest of the client id, which may be a credential
    lifetime      INTEGER NOT NULL, -- in seconds
    subscriptions TEXT NOT NULL,
    PRIMARY KEY (device_id, client)
);
