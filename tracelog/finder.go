package tracelog

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
)

// statusArchived is shown for a report whose trace has expired.
const statusArchived = "ARCHIVED"

// rawTimeout is how long a trace waits for its payload.
const rawTimeout = 5 * time.Second

// Finder accounts for reports wherever they are: in the backlog, the traces or the archive.
type Finder struct {
	Log      *Log
	Journal  journal.Journal
	Archive  archive.Store
	Progress interface {
		Traced(lane int) int64
		Stopped() bool
	}
}

// Summary is a report's newest outcome.
type Summary struct {
	TraceID    string    `json:"traceId"`
	Status     string    `json:"status" enum:"SUCCESS,FAILED,SKIPPED,DEFERRED,PENDING,ARCHIVED"`
	Message    string    `json:"message"`
	TenantID   uuid.UUID `json:"tenantId"`
	DeviceCode string    `json:"deviceCode"`
	Topic      string    `json:"topic"`
	StartedMs  int64     `json:"startedAt" doc:"Arrival, in Unix milliseconds."`
	VersionNo  int       `json:"version,omitempty"`
	Attempt    int       `json:"attempt,omitempty"`
	CostMs     float64   `json:"costMs"`
}

// Trace is a report's whole way.
type Trace struct {
	Summary
	Payload
	PayloadError string `json:"payloadError,omitempty" doc:"Why the payload cannot be read now."`
	Nodes        []Node `json:"nodes"`
}

// Payload is a report's bytes in a form that JSON can carry.
type Payload struct {
	Text   *string `json:"payload" doc:"Null if the bytes were not kept."`
	Base64 string  `json:"payloadBase64,omitempty" doc:"The exact bytes, if they are not UTF-8."`
}

// PayloadOf gives a report's payload.
func PayloadOf(raw *report.Raw) Payload {
	if raw.Refusal != "" && raw.Payload == "" {
		return Payload{}
	}
	payload := Payload{Text: new(raw.Payload)}
	if !utf8.ValidString(raw.Payload) {
		payload.Base64 = base64.StdEncoding.EncodeToString([]byte(raw.Payload))
	}
	return payload
}

// Node is a row of wf_node_log.
type Node struct {
	NodeCode string   `json:"nodeCode"`
	Attempt  int      `json:"attempt"`
	Status   string   `json:"status"`
	CostMs   *float64 `json:"costMs" doc:"The time that the report's batch spent in the node; null if a restart came between."`
	Message  string   `json:"message"`
}

// Get gives a report's trace. With a tenant other than uuid.Nil, another tenant's is not found.
func (f *Finder) Get(ctx context.Context, id report.TraceID, tenant uuid.UUID) (Trace, error) {
	trace := Trace{Nodes: []Node{}}
	pending, err := f.isPending(id)
	if err != nil {
		return trace, err
	}
	raw, found, rawErr := f.raw(ctx, id)
	if rawErr != nil {
		trace.PayloadError = rawErr.Error()
	}
	if found {
		trace.Payload, trace.Summary = PayloadOf(&raw), summaryOf(&raw, statusArchived, "trace_expired")
		if pending {
			trace.Summary = f.pendingSummary(&raw)
		}
	}
	summary := f.Log.db.Read(ctx).Table("wf_instance_log").Where("trace_id = ?", id.String()).Find(&trace.Summary)
	err = summary.Error
	if err == nil && summary.RowsAffected > 0 {
		found = true
		err = f.Log.db.Read(ctx).Table("wf_node_log").Where("trace_id = ?", id.String()).Order("id").Find(&trace.Nodes).Error
	}
	if err != nil {
		return trace, fmt.Errorf("read trace %s: %w", id, err)
	}
	if !found && rawErr != nil {
		return trace, rawErr
	}
	if !found || tenant != uuid.Nil && trace.TenantID != tenant {
		return Trace{}, model.NotFoundf("no report has the trace id %s", id)
	}
	return trace, nil
}

func summaryOf(raw *report.Raw, status, message string) Summary {
	return Summary{
		TraceID: raw.Trace.String(), Status: status, Message: message, TenantID: raw.Tenant,
		DeviceCode: raw.Code, Topic: raw.Topic, StartedMs: toMillis(raw.Trace.Arrived),
	}
}

func (f *Finder) pendingSummary(raw *report.Raw) Summary {
	if f.Progress.Stopped() {
		return summaryOf(raw, report.Pending.String(), "workflow_stopped")
	}
	return summaryOf(raw, report.Pending.String(), "")
}

// isPending tells whether a report, if it exists, is still in the backlog.
func (f *Finder) isPending(id report.TraceID) (bool, error) {
	lane := int(id.Lane)
	if lane >= f.Journal.Lanes() {
		return false, nil
	}
	traced := f.Progress.Traced(lane)
	next, err := f.Journal.Read(nil, lane, traced, traced+1, 1)
	if errors.Is(err, journal.ErrTrimmed) {
		return f.isPending(id)
	}
	return len(next) > 0 && next[0].Trace.Arrived <= id.Arrived, err
}

func (f *Finder) raw(ctx context.Context, id report.TraceID) (raw report.Raw, found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, rawTimeout)
	defer cancel()
	for raw, err := range f.Reports(ctx, []report.TraceID{id}) {
		return raw, err == nil, err
	}
	return raw, false, nil
}
