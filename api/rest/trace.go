package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/outbox"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/tracelog"
)

const (
	traceReaders = tenantAdmins | operators

	defaultTraces = 100
	maxTraces     = 10_000
)

func (s *server) traceRoutes() {
	handle(s, get("/workflow/trace/{traceId}", traceReaders, "Read a report's way through the stages"), s.getTrace)
	handle(s, get("/workflow/traces", traceReaders, "Search traces, newest first"), s.searchTraces)
	s.handlePlain(get("/workflow/archive", traceReaders, "Read archived reports as JSON Lines; takes device, from and to"), s.readArchive)
}

// visibleTenant is uuid.Nil for an operator, who sees every tenant's reports.
func visibleTenant(caller auth.Caller) uuid.UUID {
	if caller.Operator {
		return uuid.Nil
	}
	return caller.TenantID
}

// TracePath is the input of a route with {traceId}.
type TracePath struct {
	TraceID string `path:"traceId"`
}

func (s *server) findTrace(ctx context.Context, path TracePath) (report.TraceID, tracelog.Trace, error) {
	id, err := report.ParseTraceID(path.TraceID)
	if problem, ok := errors.AsType[*report.TraceIDError](err); ok && problem.WellFormed {
		return id, tracelog.Trace{}, model.NotFoundf("%v", err)
	}
	if err != nil {
		return id, tracelog.Trace{}, model.Invalidf("%v", err)
	}
	trace, err := s.Traces.Get(ctx, id, visibleTenant(callerOf(ctx)))
	return id, trace, err
}

type traceWithEffectsJSON struct {
	tracelog.Trace
	Alarms   []alarm.Info     `json:"alarms" doc:"Those that the report raised or cleared, as they are now."`
	Commands []outbox.Command `json:"commands"`
}

func (s *server) getTrace(ctx context.Context, in *TracePath) (found traceWithEffectsJSON, err error) {
	if _, found.Trace, err = s.findTrace(ctx, *in); err != nil {
		return found, err
	}
	if found.Alarms, err = s.Alarms.ByTrace(ctx, found.TraceID); err != nil {
		return found, err
	}
	commands, err := s.Outbox.ByTrace(ctx, found.TraceID)
	found.Commands = append([]outbox.Command{}, commands...)
	return found, err
}

// TraceFilter is the query of the routes that select traces.
type TraceFilter struct {
	Device    string `query:"device" doc:"A device's name or id, or a code that named none."`
	Status    string `query:"status" doc:"SUCCESS, FAILED, SKIPPED, DEFERRED or PENDING."`
	Node      string `query:"node" doc:"Has status apply to this node. Alone: reports that did not succeed there."`
	From      string `query:"from" doc:"Earliest arrival, in Unix milliseconds or RFC 3339."`
	To        string `query:"to" doc:"Arrivals before this."`
	ReadingTs string `query:"readingTs" doc:"With device: the time of a stored point."`
	Limit     int    `query:"limit" minimum:"0"`
}

func (s *server) traceQuery(caller auth.Caller, filter TraceFilter) (tracelog.Query, error) {
	q := tracelog.Query{Status: strings.ToUpper(filter.Status), Node: strings.ToUpper(filter.Node), Limit: filter.Limit}
	q.Tenant, q.Code = visibleTenant(caller), filter.Device
	device := s.Entities.Directory.DeviceByName(caller.TenantID, filter.Device)
	if id, err := uuid.Parse(filter.Device); err == nil && device == nil {
		if device = s.Entities.Directory.Device(id); device != nil && (caller.Operator || device.TenantID == caller.TenantID) {
			q.Tenant, q.Code = device.TenantID, device.Name
		}
	}
	if device != nil {
		q.Devices = []uuid.UUID{device.ID}
	}
	if filter.ReadingTs != "" && filter.Device == "" {
		return q, model.Invalidf("readingTs needs device")
	}
	from, fromErr := parseInstant("from", filter.From)
	to, toErr := parseInstant("to", filter.To)
	readingTs, readingErr := parseInstant("readingTs", filter.ReadingTs)
	q.From, q.To, q.ReadingTs = from, to, time.Unix(0, readingTs).UnixMilli()
	return q, cmp.Or(fromErr, toErr, readingErr)
}

// parseInstant gives Unix nanoseconds, and zero for no text.
func parseInstant(name, text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	// A + that was not escaped arrives as a space.
	instant, err := time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+"))
	if millis, numberErr := strconv.ParseInt(text, 10, 64); numberErr == nil {
		instant, err = time.UnixMilli(millis), nil
	}
	if err != nil {
		return 0, model.Invalidf("%s is %.40q: give Unix milliseconds, or RFC 3339 such as 2027-01-31T08:00:00Z", name, text)
	}
	// Subtraction saturates, where UnixNano would wrap around.
	return max(int64(instant.Sub(time.Unix(0, 0))), 1), nil
}

type searchTracesInput struct {
	TraceFilter
	Cursor string `query:"cursor" doc:"The next of the previous page."`
}

func (s *server) searchTraces(ctx context.Context, in *searchTracesInput) (tracelog.Page, error) {
	q, err := s.traceQuery(callerOf(ctx), in.TraceFilter)
	if err != nil {
		return tracelog.Page{}, err
	}
	if q.Limit = cmp.Or(q.Limit, defaultTraces); q.Limit > maxTraces {
		return tracelog.Page{}, model.Invalidf("limit is at most %d: give the answer's next as cursor to read on", maxTraces)
	}
	if in.Cursor != "" {
		before, err := report.ParseTraceID(in.Cursor)
		if err != nil {
			return tracelog.Page{}, model.Invalidf("cursor: %v", err)
		}
		q.Before = before.String()
	}
	return s.Traces.Search(ctx, q)
}

type archivedReportJSON struct {
	TraceID    report.TraceID `json:"traceId"`
	ArrivedAt  int64          `json:"arrivedAt"`
	TenantID   uuid.UUID      `json:"tenantId"`
	SenderID   uuid.UUID      `json:"senderId"`
	DeviceCode string         `json:"deviceCode"`
	Topic      string         `json:"topic"`
	tracelog.Payload
	Refusal string `json:"refusal,omitempty"`
}

func (s *server) readArchive(c *gin.Context) {
	ctx := c.Request.Context()
	q, err := s.traceQuery(callerOf(ctx), TraceFilter{Device: c.Query("device"), From: c.Query("from"), To: c.Query("to")})
	if err != nil {
		fail(c, err)
		return
	}
	c.Header("Content-Type", "application/x-ndjson")
	lines := json.NewEncoder(c.Writer)
	lines.SetEscapeHTML(false)
	for raw, err := range s.Traces.Archive.Scan(ctx, q.Filter) {
		if err == nil {
			err = lines.Encode(archivedReportJSON{
				TraceID: raw.Trace, ArrivedAt: time.Unix(0, raw.Trace.Arrived).UnixMilli(), TenantID: raw.Tenant, SenderID: raw.Sender,
				DeviceCode: raw.Code, Topic: raw.Topic, Payload: tracelog.PayloadOf(&raw), Refusal: raw.Refusal,
			})
		}
		if err != nil {
			cutShort := c.Writer.Written()
			if fail(c, storeError(err)); cutShort {
				panic(http.ErrAbortHandler) // so that the reader cannot take a part for the whole
			}
			return
		}
	}
}
