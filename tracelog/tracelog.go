// Package tracelog records each report's way through the workflow, finds it
// again, and lets old traces go.
package tracelog

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/runtime"
)

// Log is the stored traces.
type Log struct {
	db       db.DB
	layout   layout
	weights  weights
	versions []runtime.Version
	lastRun  atomic.Int64
	// lastRunAtOpen parts the runs that usage has to count from those it has seen added.
	lastRunAtOpen int64
	usage         usage
}

// Open takes every version of the workflow; new traces are of the last.
func Open(ctx context.Context, database db.DB, versions []runtime.Version) (*Log, error) {
	l := &Log{db: database, layout: layoutOf(ctx, database), versions: versions}
	l.weights = l.layout.weights()
	if err := database.Read(ctx).Raw(l.layout.lastRunQuery()).Scan(&l.lastRunAtOpen).Error; err != nil {
		return nil, fmt.Errorf("open the trace log: %w", err)
	}
	l.lastRun.Store(l.lastRunAtOpen)
	return l, nil
}

func (l *Log) version() runtime.Version { return l.versions[len(l.versions)-1] }

// afterAllIDs is text that sorts after every trace id.
const afterAllIDs = "g"

// idFloor is text that sorts before the id of every report that arrived at or after a time.
func idFloor(arrived int64) string { return fmt.Sprintf("%016x", max(arrived, 0)) }

func toMillis(nanos int64) int64 { return nanos / int64(time.Millisecond) }

func toNanos(millis int64) int64 { return millis * int64(time.Millisecond) }

const maxTextBytes = 1024

// storable makes a device's text fit for a SQL column.
func storable(text string) string {
	return db.MakeStorable(text[:min(len(text), maxTextBytes)])
}
