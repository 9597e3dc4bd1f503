-- +goose Up
ALTER TABLE alarm ADD COLUMN assignee_id TEXT COLLATE "C" NOT NULL DEFAULT '00000000-0000-0000-0000-000000000000';
ALTER TABLE alarm ADD COLUMN assign_ts BIGINT NOT NULL DEFAULT 0;

-- From now on an alarm belongs to the present customer of its originator.
UPDATE alarm SET customer_id = device.customer_id FROM device
WHERE device.id = alarm.originator_id AND device.customer_id <> alarm.customer_id;

-- No index holds end_ts, details or version, which a rule may change with every report.
-- The first one holds all that a list filters by, so that counting reads no alarm.
DROP INDEX alarm_by_tenant;
CREATE INDEX alarm_by_tenant ON alarm (tenant_id, created_time, id, cleared, acknowledged, severity, type, originator_id);
CREATE INDEX alarm_active ON alarm (tenant_id, created_time, id, acknowledged, severity, type, originator_id) WHERE NOT cleared;
CREATE INDEX alarm_by_customer ON alarm (tenant_id, customer_id, created_time, id, cleared);
CREATE INDEX alarm_by_type ON alarm (tenant_id, type);
CREATE INDEX alarm_by_assignee ON alarm (tenant_id, assignee_id, created_time, id) WHERE assign_ts > 0;

-- The entities, other than its originator, under which an alarm is listed.
CREATE TABLE alarm_propagation (
    entity_id TEXT COLLATE "C" NOT NULL,
    alarm_id  TEXT COLLATE "C" NOT NULL REFERENCES alarm (id) ON DELETE CASCADE,
    PRIMARY KEY (entity_id, alarm_id)
);
CREATE INDEX alarm_propagation_by_alarm ON alarm_propagation (alarm_id);

INSERT INTO alarm_propagation (entity_id, alarm_id)
SELECT tenant_id, id FROM alarm WHERE propagation LIKE '%"propagateToTenant":true%'
UNION
SELECT COALESCE(NULLIF(customer_id, '00000000-0000-0000-0000-000000000000'), tenant_id), id FROM alarm
WHERE propagation LIKE '%"propagateToOwner":true%';

CREATE TABLE alarm_comment (
    id           TEXT COLLATE "C" PRIMARY KEY,
    created_time BIGINT NOT NULL,
    alarm_id     TEXT COLLATE "C" NOT NULL REFERENCES alarm (id) ON DELETE CASCADE,
    -- The alarm's customer when the comment was written. No other customer sees it.
    customer_id  TEXT COLLATE "C" NOT NULL,
    user_id      TEXT COLLATE "C" NOT NULL,
    type         TEXT NOT NULL,
    comment      TEXT NOT NULL
);
CREATE INDEX alarm_comment_by_alarm ON alarm_comment (alarm_id, id);
