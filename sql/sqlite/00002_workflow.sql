-- +goose Up
CREATE TABLE wf_definition (
    code       TEXT PRIMARY KEY,
    version_no INTEGER NOT NULL
);

CREATE TABLE wf_version (
    workflow_code TEXT NOT NULL REFERENCES wf_definition (code),
    version_no    INTEGER NOT NULL,
    graph_json    TEXT NOT NULL,
    created_time  INTEGER NOT NULL,
    PRIMARY KEY (workflow_code, version_no)
);

-- The nodes of graph_json again, for the views to join on.
CREATE TABLE wf_version_node (
    workflow_code TEXT NOT NULL,
    version_no    INTEGER NOT NULL,
    position      INTEGER NOT NULL,
    node_code     TEXT NOT NULL,
    PRIMARY KEY (workflow_code, version_no, position)
) WITHOUT ROWID;

CREATE TABLE wf_runtime_state (
    workflow_code TEXT PRIMARY KEY REFERENCES wf_definition (code),
    status        TEXT NOT NULL,
    switches_json TEXT NOT NULL,
    -- Who switched a node off, why, and until when.
    pauses_json   TEXT NOT NULL
);

-- How far each lane has run (node MQTT_INGRESS) and each storing node has stored.
CREATE TABLE wf_cursor (
    lane      INTEGER NOT NULL,
    node_code TEXT NOT NULL,
    position  INTEGER NOT NULL,
    PRIMARY KEY (lane, node_code)
) WITHOUT ROWID;

-- How often a process has begun at one position, to find a report that kills it.
CREATE TABLE wf_try (
    lane     INTEGER NOT NULL,
    pass     TEXT NOT NULL,
    position INTEGER NOT NULL,
    tries    INTEGER NOT NULL,
    PRIMARY KEY (lane, pass)
) WITHOUT ROWID;

-- What the reports of one batch that fared alike have in common.
CREATE TABLE wf_run (
    id            INTEGER PRIMARY KEY,
    workflow_code TEXT NOT NULL,
    version_no    INTEGER NOT NULL,
    attempt       INTEGER NOT NULL,
    tenant_id     TEXT NOT NULL,
    topic         TEXT NOT NULL,
    status        TEXT NOT NULL,
    message       TEXT NOT NULL,
    cost_us       INTEGER NOT NULL,
    -- A letter for each node of the version: this attempt's, and the newest of all attempts.
    outcomes      TEXT NOT NULL,
    standing      TEXT NOT NULL,
    -- The edition of the profiles' pipeline settings that the reports were prepared under.
    edition       INTEGER NOT NULL,
    -- JSON arrays with an element for each node.
    costs_us      TEXT NOT NULL,
    messages      TEXT,
    -- For retention. Runs are kept longer if they, or an earlier attempt, failed.
    kept_longer   BOOLEAN NOT NULL,
    first_ms      INTEGER NOT NULL,
    last_ms       INTEGER NOT NULL,
    bytes         INTEGER NOT NULL
);
CREATE INDEX wf_run_kept_longer ON wf_run (id) WHERE kept_longer;

-- A row for each attempt at a report.
CREATE TABLE wf_trace (
    trace_id    TEXT NOT NULL,
    run_id      INTEGER NOT NULL,
    started_ms  INTEGER NOT NULL,
    device_code TEXT NOT NULL,
    -- The span of its readings' times. NULL stands for started_ms, and for first_ts.
    first_ts    INTEGER,
    last_ts     INTEGER,
    -- NULL stands for the run's topic.
    topic       TEXT,
    -- TRUE or NULL. The second repeats the run's.
    failed      BOOLEAN,
    kept_longer BOOLEAN,
    PRIMARY KEY (trace_id, run_id)
) WITHOUT ROWID;
CREATE INDEX wf_trace_failed ON wf_trace (trace_id) WHERE failed;

CREATE TABLE wf_archive_run (
    lane         TEXT NOT NULL, -- as it stands in a trace id
    last_trace   TEXT NOT NULL,
    first_trace  TEXT NOT NULL,
    reports      INTEGER NOT NULL,
    cost_us      INTEGER NOT NULL,
    created_time INTEGER NOT NULL,
    PRIMARY KEY (lane, last_trace)
) WITHOUT ROWID;

CREATE VIEW wf_instance_log AS
SELECT t.trace_id, r.workflow_code, r.version_no, r.tenant_id, t.device_code,
       COALESCE(t.topic, r.topic) AS topic, r.status, r.message, r.attempt,
       strftime('%Y-%m-%d %H:%M:%f', t.started_ms / 1000.0, 'unixepoch') AS started_at,
       t.started_ms, r.cost_us / 1000.0 AS cost_ms
FROM wf_trace t
CROSS JOIN wf_run r ON r.id = t.run_id
WHERE NOT EXISTS (SELECT 1 FROM wf_trace later WHERE later.trace_id = t.trace_id AND later.run_id > t.run_id);

CREATE VIEW wf_node_log AS
SELECT t.started_ms * 100000 + min(r.attempt, 999) * 100 + n.position AS id,
       t.trace_id, r.workflow_code, n.node_code, r.attempt,
       CASE substr(r.outcomes, n.position + 1, 1)
           WHEN 'S' THEN 'SUCCESS' WHEN 'F' THEN 'FAILED' WHEN 'D' THEN 'DEFERRED' ELSE 'SKIPPED'
       END AS status,
       json_extract(r.costs_us, '$[' || n.position || ']') / 1000.0 AS cost_ms,
       COALESCE(json_extract(r.messages, '$[' || n.position || ']'), '') AS message
FROM wf_trace t
CROSS JOIN wf_run r ON r.id = t.run_id
CROSS JOIN wf_version_node n ON n.workflow_code = r.workflow_code AND n.version_no = r.version_no
WHERE substr(r.outcomes, n.position + 1, 1) NOT IN ('-', '')
UNION ALL
SELECT t.started_ms * 100000 + 199, t.trace_id, r.workflow_code, 'ARCHIVE_MONGO', 1, 'SUCCESS', a.cost_us / 1000.0, ''
FROM wf_trace t
CROSS JOIN wf_run r ON r.id = t.run_id
CROSS JOIN wf_archive_run a ON a.lane = substr(t.trace_id, 17, 4) AND a.last_trace = (
    SELECT min(last_trace) FROM wf_archive_run WHERE lane = substr(t.trace_id, 17, 4) AND last_trace >= t.trace_id)
WHERE a.first_trace <= t.trace_id
  AND NOT EXISTS (SELECT 1 FROM wf_trace later WHERE later.trace_id = t.trace_id AND later.run_id > t.run_id);
