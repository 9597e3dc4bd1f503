package tracelog

import (
	"context"

	"github.com/millrace/millrace/internal/db"
)

// A trace expires when its run is deleted, since every query joins the two.
// Which runs go, and when, is the same on every backend. A layout is what
// differs: what the traces weigh, and how their space is won back.
type layout interface {
	weights() weights
	// lastRunQuery gives the highest run id that a row of wf_trace may have.
	lastRunQuery() string
	// expire is part of the transaction that deletes some runs.
	expire(tx *db.Tx, doomed doomedRuns) error
	// tidy follows each round of deletions.
	tidy(ctx context.Context, c *class) error
}

// weights are in bytes.
type weights struct {
	// About what a row takes on disk besides its texts, and how much more for a failure.
	run, trace, failure int64
	// step keeps one deletion from holding up the lanes for long.
	step int64
}

func layoutOf(ctx context.Context, database db.DB) layout {
	if database.Read(ctx).Name() == "postgres" {
		return &partitioned{db: database, newestRun: map[string]int64{}}
	}
	return oneTable{}
}

// oneTable is the layout on SQLite, where traces are deleted with their runs.
type oneTable struct{}

func (oneTable) weights() weights { return weights{run: 180, trace: 64, failure: 64, step: 512 << 10} }

func (oneTable) lastRunQuery() string { return "SELECT COALESCE(MAX(id), 0) FROM wf_run" }

func (oneTable) expire(tx *db.Tx, doomed doomedRuns) error {
	return tx.Exec("DELETE FROM wf_trace WHERE trace_id >= ? AND trace_id < ? AND run_id IN ?",
		idFloor(toNanos(doomed.FirstMs)), idFloor(toNanos(doomed.LastMs+1)), doomed.IDs).Error
}

func (oneTable) tidy(context.Context, *class) error { return nil }
