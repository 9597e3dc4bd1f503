package tracelog

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/report"
)

const (
	// backlogChunk is how many pending reports a search looks at in one read.
	backlogChunk = 2048
	// maxReplayIDs bounds the memory of a replay that goes by the traces.
	maxReplayIDs = 2_000_000
	idPage       = 5000
)

// Query selects traces. A zero field selects all.
type Query struct {
	// Filter has the tenant, the arrival times and the device. Traces go by its Code.
	archive.Filter
	// Status is that of the whole report or, with Node, of that node. Node
	// alone selects the reports that did not succeed there.
	Status, Node string
	// ReadingTs selects the reports that stored a point at that Unix millisecond.
	ReadingTs int64
	// Before is the Next of the previous page.
	Before string
	Limit  int
}

// Page is traces, newest first.
type Page struct {
	Data []Summary `json:"data"`
	Next *string   `json:"next" doc:"Give it as cursor for the next page; null on the last."`
}

// Search gives one page of traces, pending reports included.
func (f *Finder) Search(ctx context.Context, q Query) (Page, error) {
	// The backlog first: a report that is run meanwhile is then seen twice, not missed.
	pending, err := f.searchBacklog(q)
	if err != nil {
		return Page{}, err
	}
	page := Page{Data: []Summary{}}
	for summary, err := range f.searchTraces(ctx, q, q.Limit+1) {
		if err != nil {
			return Page{}, err
		}
		if page.Data = append(page.Data, summary); len(page.Data) > q.Limit {
			break
		}
	}
	page.Data = append(page.Data, pending...)
	slices.SortStableFunc(page.Data, func(a, b Summary) int { return cmp.Compare(b.TraceID, a.TraceID) })
	page.Data = slices.CompactFunc(page.Data, func(a, b Summary) bool { return a.TraceID == b.TraceID })
	if len(page.Data) > q.Limit {
		page.Data = page.Data[:q.Limit]
		page.Next = &page.Data[q.Limit-1].TraceID
	}
	return page, nil
}

// Matching yields the raw reports that q selects and that have been run, those
// of each lane in order. A Limit keeps the newest.
func (f *Finder) Matching(ctx context.Context, q Query) (iter.Seq2[report.Raw, error], error) {
	if q.Status == "" && q.Node == "" && q.ReadingTs == 0 && q.Limit == 0 {
		// This also finds reports whose traces have expired.
		return f.scan(ctx, q.Filter, false), nil
	}
	var ids []report.TraceID
	for summary, err := range f.searchTraces(ctx, q, idPage) {
		if err != nil {
			return nil, err
		}
		id, err := report.ParseTraceID(summary.TraceID)
		if err != nil {
			return nil, err
		}
		if ids = append(ids, id); len(ids) == q.Limit {
			break
		}
		if len(ids) > maxReplayIDs {
			return nil, model.Invalidf("more than %d reports match: narrow from and to", maxReplayIDs)
		}
	}
	slices.Reverse(ids)
	return f.Reports(ctx, ids), nil
}

func (f *Finder) searchTraces(ctx context.Context, q Query, pageSize int) iter.Seq2[Summary, error] {
	return func(yield func(Summary, error) bool) {
		if possible, err := f.Log.narrow(ctx, &q); !possible {
			if err != nil {
				yield(Summary{}, err)
			}
			return
		}
		for {
			rows, err := f.Log.selectTraces(ctx, q, pageSize)
			for _, row := range rows {
				matches := true
				if q.Before = row.TraceID; q.ReadingTs != 0 && row.Spans {
					if matches, err = f.hasReadingAt(ctx, row.TraceID, q.ReadingTs); err != nil {
						break
					}
				}
				if matches && !yield(row.Summary, nil) {
					return
				}
			}
			if err != nil {
				yield(Summary{}, err)
			}
			if err != nil || len(rows) < pageSize {
				return
			}
		}
	}
}

// hasReadingAt gives a report that cannot be looked into the benefit of the doubt.
func (f *Finder) hasReadingAt(ctx context.Context, traceID string, ts int64) (bool, error) {
	id, err := report.ParseTraceID(traceID)
	if err != nil {
		return false, err
	}
	raw, found, err := f.raw(ctx, id)
	if !found {
		return true, err
	}
	parsed, _ := new(payload.Parser).Parse(nil, ingress.FormOf(&raw), raw.Payload, &payload.Options{Limits: model.DefaultLimits, Arrived: id.Arrived})
	return len(parsed.Readings) == 0 || slices.ContainsFunc(parsed.Readings, func(r model.Reading) bool { return toMillis(r.Time) == ts }), nil
}

// searchBacklog gives more than a page of each lane's newest pending reports.
func (f *Finder) searchBacklog(q Query) (pending []Summary, err error) {
	if q.Node != "" || q.ReadingTs != 0 || q.Status != "" && q.Status != report.Pending.String() {
		return nil, nil
	}
	to := q.To
	if before, err := report.ParseTraceID(q.Before); err == nil && (to == 0 || before.Arrived < to) {
		to = before.Arrived + 1
	}
	for lane := range f.Journal.Lanes() {
		_, head := f.Journal.Bounds(lane)
		start, end, err := f.positions(lane, q.From, to, head)
		if err != nil {
			return nil, err
		}
		start = max(start, f.Progress.Traced(lane))
		for enough := len(pending) + q.Limit; end > start && len(pending) <= enough; end -= backlogChunk {
			for raw, err := range journal.Scan(f.Journal, lane, max(start, end-backlogChunk), end) {
				switch {
				case errors.Is(err, journal.ErrTrimmed): // so they have been run
				case err != nil:
					return nil, err
				case q.Matches(&raw) && raw.Trace.String() < q.ceiling():
					pending = append(pending, f.pendingSummary(&raw))
				}
			}
		}
	}
	return pending, nil
}
