package tracelog

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
)

// commonRuns is so many matching runs that a search fills its page without help.
const commonRuns = 20_000

type traceRow struct {
	Summary
	// Spans marks a report with readings at several times.
	Spans bool
}

// narrow cuts the times of a search for a rare status to those of the runs that
// have it: there are far fewer runs than traces. It tells whether anything can match.
func (l *Log) narrow(ctx context.Context, q *Query) (possible bool, err error) {
	if q.Status+q.Node == "" || q.Status == report.Success.String() || q.Status == report.Failed.String() {
		return true, nil
	}
	runs, err := l.whereStatus(l.db.Read(ctx).Table("wf_run r").Select("first_ms, last_ms").Limit(commonRuns), *q)
	if err != nil {
		return false, err
	}
	var found struct{ Runs, FirstMs, LastMs int64 }
	err = l.db.Read(ctx).Table("(?) AS matching", runs).
		Select("count(*) AS runs, COALESCE(min(first_ms), 0) AS first_ms, COALESCE(max(last_ms), 0) AS last_ms").Scan(&found).Error
	if err != nil {
		return false, fmt.Errorf("search the traces: %w", err)
	}
	if end := toNanos(found.LastMs + 1); found.Runs < commonRuns {
		q.From, q.To = max(q.From, toNanos(found.FirstMs)), min(cmp.Or(q.To, end), end)
	}
	return found.Runs > 0, nil
}

func (l *Log) selectTraces(ctx context.Context, q Query, limit int) (rows []traceRow, err error) {
	query, err := l.searchQuery(l.db.Read(ctx), q)
	if err != nil {
		return nil, err
	}
	if err := query.Limit(limit).Find(&rows).Error; err != nil {
		return nil, fmt.Errorf("search the traces: %w", err)
	}
	return rows, nil
}

func (l *Log) searchQuery(handle *gorm.DB, q Query) (*gorm.DB, error) {
	query := handle.Table("wf_trace t").Joins("JOIN wf_run r ON r.id = t.run_id").Order("t.trace_id DESC").
		Select(`t.trace_id, r.status, r.message, r.tenant_id, t.device_code, COALESCE(t.topic, r.topic) AS topic,
			t.started_ms, r.version_no, r.attempt, r.cost_us / 1000.0 AS cost_ms, t.last_ts IS NOT NULL AS spans`)
	if q.Code != "" {
		query = sift(query, "t.device_code = ?", q.Code)
	}
	if q.ReadingTs != 0 {
		// A reading over a day ahead takes its arrival time, so no earlier report can hold it.
		q.From = max(q.From, toNanos(q.ReadingTs)-int64(25*time.Hour))
		query = sift(query, "? BETWEEN COALESCE(t.first_ts, t.started_ms) AND COALESCE(t.last_ts, t.first_ts, t.started_ms)", q.ReadingTs)
		query = sift(query, "r.message NOT LIKE 'stopped_at_%'")
	}
	if q.Tenant != uuid.Nil {
		query = sift(query, "r.tenant_id = ?", q.Tenant)
	}
	query = query.Where("t.trace_id >= ? AND t.trace_id < ?", idFloor(q.From), q.ceiling()).
		Where("NOT EXISTS (SELECT 1 FROM wf_trace later WHERE later.trace_id = t.trace_id AND later.run_id > r.id)")
	if q.Status == report.Failed.String() {
		query = query.Where("t.failed AND t.kept_longer") // an index on SQLite, and partitions on PostgreSQL
	}
	return l.whereStatus(query, q)
}

// sift adds a condition that the planner cannot see into. PostgreSQL would take
// it to leave next to nothing, and so sort every trace instead of walking the index until the page is full.
func sift(query *gorm.DB, condition string, args ...any) *gorm.DB {
	return query.Where("COALESCE("+condition+", FALSE)", args...)
}

// ceiling is text that sorts after every id that q selects.
func (q *Query) ceiling() string {
	ceiling := cmp.Or(q.Before, afterAllIDs)
	if q.To != 0 {
		return min(ceiling, idFloor(q.To))
	}
	return ceiling
}

// whereStatus adds the conditions on the run, r.
func (l *Log) whereStatus(query *gorm.DB, q Query) (*gorm.DB, error) {
	var letters []string
	for _, status := range report.NodeStatuses {
		if status.String() == q.Status || q.Status == "" && status != report.Success {
			letters = append(letters, string(rune(status)))
		}
	}
	switch {
	case q.Status == report.Pending.String():
		return query.Where("FALSE"), nil
	case len(letters) == 0:
		return nil, model.Invalidf("status %.40q is not SUCCESS, FAILED, SKIPPED, DEFERRED or PENDING", q.Status)
	case q.Status != "" && q.Node == "":
		query = sift(query, "r.status = ?", q.Status)
	}
	if q.Node == "" {
		return query, nil
	}
	var conditions []string
	var args []any
	for _, version := range l.versions {
		// The archive, which is last, has no outcome for each report.
		if position := version.Position(q.Node); position >= 0 && position < len(version.Nodes)-1 {
			conditions = append(conditions, "r.version_no = ? AND substr(r.standing, ?, 1) IN ?")
			args = append(args, version.Number, position+1, letters)
		}
	}
	if len(conditions) == 0 {
		nodes := l.version().Nodes
		return nil, model.Invalidf("node %.64q is not one of %s", q.Node, strings.Join(nodes[:len(nodes)-1], ", "))
	}
	return sift(query, strings.Join(conditions, " OR "), args...), nil
}
