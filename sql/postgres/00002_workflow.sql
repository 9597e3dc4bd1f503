-- +goose Up
CREATE TABLE wf_definition (
    code       TEXT COLLATE "C" PRIMARY KEY,
    version_no BIGINT NOT NULL
);

CREATE TABLE wf_version (
    workflow_code TEXT COLLATE "C" NOT NULL REFERENCES wf_definition (code),
    version_no    BIGINT NOT NULL,
    graph_json    TEXT NOT NULL,
    created_time  BIGINT NOT NULL,
    PRIMARY KEY (workflow_code, version_no)
);

-- The nodes of graph_json again, for the views to join on.
CREATE TABLE wf_version_node (
    workflow_code TEXT COLLATE "C" NOT NULL,
    version_no    BIGINT NOT NULL,
    position      BIGINT NOT NULL,
    node_code     TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (workflow_code, version_no, position)
);

CREATE TABLE wf_runtime_state (
    workflow_code TEXT COLLATE "C" PRIMARY KEY REFERENCES wf_definition (code),
    status        TEXT COLLATE "C" NOT NULL,
    switches_json TEXT NOT NULL,
    -- Who switched a node off, why, and until when.
    pauses_json   TEXT NOT NULL
);

-- How far each lane has run (node MQTT_INGRESS) and each storing node has stored.
CREATE TABLE wf_cursor (
    lane      BIGINT NOT NULL,
    node_code TEXT COLLATE "C" NOT NULL,
    position  BIGINT NOT NULL,
    PRIMARY KEY (lane, node_code)
);

-- How often a process has begun at one position, to find a report that kills it.
CREATE TABLE wf_try (
    lane     BIGINT NOT NULL,
    pass     TEXT COLLATE "C" NOT NULL,
    position BIGINT NOT NULL,
    tries    BIGINT NOT NULL,
    PRIMARY KEY (lane, pass)
);

-- What the reports of one batch that fared alike have in common.
CREATE TABLE wf_run (
    id            BIGINT PRIMARY KEY,
    workflow_code TEXT COLLATE "C" NOT NULL,
    version_no    BIGINT NOT NULL,
    attempt       BIGINT NOT NULL,
    tenant_id     TEXT COLLATE "C" NOT NULL,
    topic         TEXT NOT NULL,
    status        TEXT COLLATE "C" NOT NULL,
    message       TEXT NOT NULL,
    cost_us       BIGINT NOT NULL,
    -- A letter for each node of the version: this attempt's, and the newest of all attempts.
    outcomes      TEXT NOT NULL,
    standing      TEXT NOT NULL,
    -- The edition of the profiles' pipeline settings that the reports were prepared under.
    edition       BIGINT NOT NULL,
    -- JSON arrays with an element for each node.
    costs_us      TEXT NOT NULL,
    messages      TEXT,
    -- For retention. Runs are kept longer if they, or an earlier attempt, failed.
    kept_longer   BOOLEAN NOT NULL,
    first_ms      BIGINT NOT NULL,
    last_ms       BIGINT NOT NULL,
    bytes         BIGINT NOT NULL
);
CREATE INDEX wf_run_by_class ON wf_run (kept_longer, id);
-- The highest id of a deleted run. Its traces stay until their partition goes, so the id must not be used again.
CREATE SEQUENCE wf_run_deleted MINVALUE 0;

-- A row for each attempt at a report. A trace id begins with its time, so these are partitions by time.
-- Those of a class cover all ids; package tracelog splits and drops them.
CREATE TABLE wf_trace (
    trace_id    TEXT COLLATE "C" NOT NULL,
    run_id      BIGINT NOT NULL,
    started_ms  BIGINT NOT NULL,
    device_code TEXT COLLATE "C" NOT NULL,
    -- The span of its readings' times. NULL stands for started_ms, and for first_ts.
    first_ts    BIGINT,
    last_ts     BIGINT,
    -- NULL stands for the run's topic.
    topic       TEXT,
    -- TRUE or NULL. The second repeats the run's.
    failed      BOOLEAN,
    kept_longer BOOLEAN
) PARTITION BY LIST (kept_longer);
CREATE TABLE wf_trace_ordinary PARTITION OF wf_trace FOR VALUES IN (NULL) PARTITION BY RANGE (trace_id);
CREATE TABLE wf_trace_kept_longer PARTITION OF wf_trace FOR VALUES IN (TRUE) PARTITION BY RANGE (trace_id);
CREATE TABLE wf_trace_ordinary_0 PARTITION OF wf_trace_ordinary FOR VALUES FROM ('0') TO ('g') WITH (autovacuum_enabled = off);
CREATE TABLE wf_trace_kept_longer_0 PARTITION OF wf_trace_kept_longer FOR VALUES FROM ('0') TO ('g') WITH (autovacuum_enabled = off);
CREATE INDEX wf_trace_by_id ON wf_trace (trace_id) WITH (deduplicate_items = off);

CREATE TABLE wf_archive_run (
    lane         TEXT COLLATE "C" NOT NULL, -- as it stands in a trace id
    last_trace   TEXT COLLATE "C" NOT NULL,
    first_trace  TEXT COLLATE "C" NOT NULL,
    reports      BIGINT NOT NULL,
    cost_us      BIGINT NOT NULL,
    created_time BIGINT NOT NULL,
    PRIMARY KEY (lane, last_trace)
);

-- LIMIT keeps each lateral join a look-up in an index, whatever the planner's statistics say.
CREATE VIEW wf_instance_log AS
SELECT t.trace_id, r.workflow_code, r.version_no, r.tenant_id, t.device_code,
       COALESCE(t.topic, r.topic) AS topic, r.status, r.message, r.attempt,
       to_timestamp(t.started_ms / 1000.0) AS started_at,
       t.started_ms, round(r.cost_us / 1000.0, 3) AS cost_ms
FROM wf_trace t
CROSS JOIN LATERAL (SELECT * FROM wf_run WHERE id = t.run_id LIMIT 1) r
WHERE NOT EXISTS (SELECT 1 FROM wf_trace later WHERE later.trace_id = t.trace_id AND later.run_id > t.run_id);

CREATE VIEW wf_node_log AS
SELECT t.started_ms * 100000 + least(r.attempt, 999) * 100 + n.position AS id,
       t.trace_id, r.workflow_code, n.node_code, r.attempt,
       CASE substr(r.outcomes, n.position::int + 1, 1)
           WHEN 'S' THEN 'SUCCESS' WHEN 'F' THEN 'FAILED' WHEN 'D' THEN 'DEFERRED' ELSE 'SKIPPED'
       END AS status,
       round((r.costs_us::json ->> n.position::int)::numeric / 1000, 3) AS cost_ms,
       COALESCE(r.messages::json ->> n.position::int, '') AS message
FROM wf_trace t
CROSS JOIN LATERAL (SELECT * FROM wf_run WHERE id = t.run_id LIMIT 1) r
JOIN wf_version_node n ON n.workflow_code = r.workflow_code AND n.version_no = r.version_no
WHERE substr(r.outcomes, n.position::int + 1, 1) NOT IN ('-', '')
UNION ALL
SELECT t.started_ms * 100000 + 199, t.trace_id, r.workflow_code, 'ARCHIVE_MONGO', 1, 'SUCCESS', round(a.cost_us / 1000.0, 3), ''
FROM wf_trace t
CROSS JOIN LATERAL (SELECT * FROM wf_run WHERE id = t.run_id LIMIT 1) r
CROSS JOIN LATERAL (
    SELECT * FROM wf_archive_run WHERE lane = substr(t.trace_id, 17, 4) AND last_trace >= t.trace_id ORDER BY last_trace LIMIT 1) a
WHERE a.first_trace <= t.trace_id
  AND NOT EXISTS (SELECT 1 FROM wf_trace later WHERE later.trace_id = t.trace_id AND later.run_id > t.run_id);
