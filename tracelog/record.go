package tracelog

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
)

// UnknownCost stands for a cost that was not measured.
const UnknownCost time.Duration = -1

var (
	runColumns = []string{
		"id", "workflow_code", "version_no", "attempt", "tenant_id", "topic", "status", "message", "cost_us",
		"outcomes", "standing", "edition", "costs_us", "messages", "kept_longer", "first_ms", "last_ms", "bytes",
	}
	traceColumns = []string{"trace_id", "run_id", "started_ms", "device_code", "first_ts", "last_ts", "topic", "failed", "kept_longer"}
	// Most rows leave the last four NULL, and each column costs time.
	shortTraceColumns = traceColumns[:5]
)

// Run is the reports of one batch that fared alike.
type Run struct {
	// Outcomes has an element for each node that the attempt came to, in the version's order.
	Outcomes []report.Outcome
	Reports  int

	id              int64
	boxedID         any
	tenant          uuid.UUID
	topic           string
	edition         int64
	prior           Prior
	standing        []report.Status
	verdict         report.Outcome
	firstMs, lastMs int64
	bytes           int64
}

type runKey struct {
	trail  *report.Trail
	prior  *Prior
	tenant uuid.UUID
}

// Recorder gathers the traces of one batch after another. It serves one goroutine.
type Recorder struct {
	log         *Log
	runs        []*Run
	byKey       map[runKey]*Run
	lastKey     runKey
	lastRun     *Run
	short, full []any
	// ids holds the text of the batch's trace ids in one allocation.
	ids strings.Builder
}

// NewRecorder starts with an empty batch.
func (l *Log) NewRecorder() *Recorder { return &Recorder{log: l, byKey: map[runKey]*Run{}} }

// Reset starts a batch of about so many reports.
func (rec *Recorder) Reset(reports int) {
	clear(rec.byKey)
	clear(rec.short)
	clear(rec.full)
	*rec = Recorder{log: rec.log, byKey: rec.byKey, short: rec.short[:0], full: rec.full[:0]}
	rec.ids.Grow(reports * report.TraceIDLen)
}

// Runs lists what has been added.
func (rec *Recorder) Runs() []*Run { return rec.runs }

// Add traces an attempt at a report, and gives the report's standing after it.
// Prior is nil for the first attempt.
func (rec *Recorder) Add(r *report.Report, prior *Prior) report.Outcome {
	run := rec.runOf(runKey{r.Trail, prior, r.Raw.Tenant}, r)
	started, code := toMillis(r.Raw.Trace.Arrived), storable(r.DeviceCode())
	run.Reports++
	run.firstMs, run.lastMs = min(run.firstMs, started), max(run.lastMs, started)
	run.bytes += rec.log.weights.trace + int64(len(code))

	var text [report.TraceIDLen]byte
	id, _ := r.Raw.Trace.AppendText(text[:0])
	rec.ids.Write(id)
	row := [...]any{rec.ids.String()[rec.ids.Len()-len(id):], run.boxedID, started, code, nil, nil, nil, nil, nil}
	row[4], row[5] = readingSpan(r, started)
	if r.Raw.Topic != run.topic {
		row[6] = storable(r.Raw.Topic)
		run.bytes += int64(min(len(r.Raw.Topic), maxTextBytes))
	}
	if run.verdict.Status == report.Failed {
		row[7] = true
		run.bytes += rec.log.weights.failure
	}
	if run.keptLonger() {
		row[8] = true
	}
	if row[5] == nil && row[6] == nil && row[8] == nil {
		rec.short = append(rec.short, row[:len(shortTraceColumns)]...)
	} else {
		rec.full = append(rec.full, row[:]...)
	}
	return run.verdict
}

func readingSpan(r *report.Report, started int64) (first, last any) {
	if len(r.Readings) == 0 {
		return nil, nil
	}
	low, high := r.Readings[0].Time, r.Readings[0].Time
	for i := range r.Readings {
		low, high = min(low, r.Readings[i].Time), max(high, r.Readings[i].Time)
	}
	if low, high = toMillis(low), toMillis(high); low != started {
		first = low
	}
	if high != low {
		last = high
	}
	return first, last
}

func (rec *Recorder) runOf(key runKey, first *report.Report) *Run {
	if key == rec.lastKey {
		return rec.lastRun
	}
	run := rec.byKey[key]
	if run == nil {
		started := toMillis(first.Raw.Trace.Arrived)
		run = &Run{
			Outcomes: key.trail.Outcomes(), id: rec.log.lastRun.Add(1), tenant: key.tenant, topic: first.Raw.Topic, edition: first.Edition,
			firstMs: started, lastMs: started, bytes: rec.log.weights.run,
		}
		if key.prior != nil {
			run.prior = *key.prior
		}
		run.boxedID = run.id
		run.standing = run.prior.after(rec.log.version(), run.Outcomes)
		run.verdict = verdict(rec.log.version(), run.standing)
		rec.byKey[key], rec.runs = run, append(rec.runs, run)
	}
	rec.lastKey, rec.lastRun = key, run
	return run
}

// Change writes the batch's traces. Costs has the batch's time in each node of
// the version. The Recorder must be left alone until the transaction has ended.
func (rec *Recorder) Change(costs []time.Duration) db.Change {
	var values []any
	for _, run := range rec.runs {
		values = run.appendRow(values, rec.log.version(), costs)
	}
	return func(tx *db.Tx) error {
		tx.AfterCommit(func() {
			for _, run := range rec.runs {
				rec.log.usage.of(run.keptLonger()).Add(run.bytes)
			}
		})
		if err := tx.InsertRows("wf_run", runColumns, values); err != nil {
			return err
		}
		if err := tx.InsertRows("wf_trace", shortTraceColumns, rec.short); err != nil {
			return err
		}
		return tx.InsertRows("wf_trace", traceColumns, rec.full)
	}
}

func (run *Run) keptLonger() bool { return run.prior.keptLonger || run.verdict.Status == report.Failed }

func (run *Run) appendRow(values []any, version runtime.Version, costs []time.Duration) []any {
	letters := make([]byte, len(run.Outcomes))
	texts := make([]string, len(run.Outcomes))
	costsJSON := make([]byte, 0, 64)
	var total time.Duration
	for position, outcome := range run.Outcomes {
		letters[position], texts[position] = byte(outcome.Status), storable(outcome.Message)
		if costsJSON = append(costsJSON, ','); costs[position] == UnknownCost || outcome.Status == report.NotRun {
			costsJSON = append(costsJSON, "null"...)
			continue
		}
		costsJSON = strconv.AppendInt(costsJSON, costs[position].Microseconds(), 10)
		total += costs[position]
	}
	costsJSON[0] = '['
	var messages any
	if slices.ContainsFunc(texts, func(text string) bool { return text != "" }) {
		encoded, _ := json.Marshal(texts) // strings always encode
		messages = string(encoded)
		run.bytes += int64(len(encoded))
	}
	topic := storable(run.topic)
	run.bytes += int64(len(topic))
	return append(values,
		run.id, runtime.WorkflowCode, int64(version.Number), int64(run.prior.attempt+1), run.tenant.String(), topic,
		run.verdict.Status.String(), run.verdict.Message, total.Microseconds(),
		string(letters), string(run.standing), run.edition, string(costsJSON)+"]", messages, run.keptLonger(), run.firstMs, run.lastMs, run.bytes)
}

// ArchiveRun is a stretch of one lane that has been archived.
type ArchiveRun struct {
	First, Last report.TraceID
	Reports     int64
	Cost        time.Duration
}

// Record gives each report of the run its ARCHIVE_MONGO row.
func (run ArchiveRun) Record(tx *db.Tx) error {
	return tx.Exec("INSERT INTO wf_archive_run VALUES (?, ?, ?, ?, ?, ?)",
		laneText(run.Last.Lane), run.Last.String(), run.First.String(), run.Reports, run.Cost.Microseconds(), time.Now().UnixMilli()).Error
}
