package tracelog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/db"
)

const (
	pruneEvery = 5 * time.Second
	pruneRuns  = 2000
	// Traces of failures are kept this many times as long, in a share of the size that successes cannot take.
	failureAgeFactor = 4
	failureShare     = 0.2
)

// Retention bounds the traces, by whichever limit comes first.
type Retention struct {
	Age   time.Duration
	Bytes int64
}

// usage is about how many bytes the traces take.
type usage struct{ ordinary, keptLonger atomic.Int64 }

func (u *usage) of(keptLonger bool) *atomic.Int64 {
	if keptLonger {
		return &u.keptLonger
	}
	return &u.ordinary
}

// class is the runs that share one limit.
type class struct {
	Retention
	keptLonger bool
	// condition is spelt out, or the database would not use its partial index.
	condition string
	// table has its traces, where they are partitioned.
	table   string
	counted bool
	// pruned is the id up to which the class has no runs left.
	pruned int64
}

func classesOf(keep Retention) []*class {
	failureBytes := int64(float64(keep.Bytes) * failureShare)
	return []*class{
		{Retention: Retention{keep.Age, keep.Bytes - failureBytes}, condition: "NOT kept_longer", table: "wf_trace_ordinary"},
		{Retention: Retention{keep.Age * failureAgeFactor, failureBytes}, condition: "kept_longer", table: "wf_trace_kept_longer", keptLonger: true},
	}
}

// Prune deletes the oldest traces as they pass the limits, until ctx ends.
func (l *Log) Prune(ctx context.Context, keep Retention) {
	classes := classesOf(keep)
	for {
		for _, c := range classes {
			// An outage has been reported by those who mind it more.
			if err := l.pruneClass(ctx, c); err != nil && ctx.Err() == nil && !errors.Is(err, db.ErrUnavailable) {
				slog.Error("old traces were not deleted", "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pruneEvery):
		}
	}
}

func (l *Log) pruneClass(ctx context.Context, c *class) error {
	if !c.counted {
		var bytes int64
		err := l.db.Read(ctx).Table("wf_run").Where(c.condition).Where("id <= ?", l.lastRunAtOpen).
			Select("COALESCE(SUM(bytes), 0)").Scan(&bytes).Error
		if err != nil {
			return fmt.Errorf("measure the traces: %w", err)
		}
		l.usage.of(c.keptLonger).Add(bytes)
		c.counted = true
	}
	if err := l.deleteExpired(ctx, c); err != nil {
		return err
	}
	return l.layout.tidy(ctx, c)
}

func (l *Log) deleteExpired(ctx context.Context, c *class) error {
	for {
		doomed, err := l.oldest(ctx, c)
		if err != nil || len(doomed.IDs) == 0 {
			return err
		}
		if err := l.delete(ctx, doomed); err != nil {
			return err
		}
		l.usage.of(c.keptLonger).Add(-doomed.Bytes)
		// Lanes commit their runs slightly out of order, so the mark stays a round behind.
		c.pruned = min(doomed.IDs[0], l.lastRun.Load()-pruneRuns) - 1
		if len(doomed.IDs) < pruneRuns && doomed.Bytes < l.weights.step {
			return nil // or, under load, a round would never end
		}
	}
}

// doomedRuns is the next runs to go.
type doomedRuns struct {
	IDs                    []int64
	FirstMs, LastMs, Bytes int64
}

func (l *Log) oldest(ctx context.Context, c *class) (doomed doomedRuns, err error) {
	rows, err := l.db.Read(ctx).Table("wf_run").Select("id, first_ms, last_ms, bytes").
		Where(c.condition).Where("id > ?", c.pruned).Order("id").Limit(pruneRuns).Rows()
	if err != nil {
		return doomed, err
	}
	defer rows.Close()
	excess := l.usage.of(c.keptLonger).Load() - c.Bytes
	tooOld := time.Now().Add(-c.Age).UnixMilli()
	for doomed.Bytes < l.weights.step && rows.Next() {
		var id, firstMs, lastMs, bytes int64
		if err := rows.Scan(&id, &firstMs, &lastMs, &bytes); err != nil {
			return doomed, err
		}
		if doomed.Bytes >= excess && lastMs >= tooOld {
			break
		}
		if len(doomed.IDs) == 0 {
			doomed.FirstMs = firstMs
		}
		doomed = doomedRuns{append(doomed.IDs, id), min(doomed.FirstMs, firstMs), max(doomed.LastMs, lastMs), doomed.Bytes + bytes}
	}
	return doomed, rows.Err()
}

func (l *Log) delete(ctx context.Context, doomed doomedRuns) error {
	return l.db.WriteBehind(ctx, func(tx *db.Tx) error {
		if err := l.layout.expire(tx, doomed); err != nil {
			return err
		}
		return tx.Exec("DELETE FROM wf_run WHERE id IN ?", doomed.IDs).Error
	})
}
