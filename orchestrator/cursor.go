package orchestrator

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
	firstRetry = 50 * time.Millisecond
	lastRetry  = 2 * time.Second
)

// errFenced means that the cursor in SQL is not where this process left it.
var errFenced = errors.New("another process has moved the cursor")

// cursor is how far one node has come in one lane. One goroutine moves it; any may read it.
type cursor struct {
	lane int64
	node string
	// taken is the position of the node's next report.
	taken atomic.Int64
	// saved is the position in SQL, where a restart begins. It trails taken only for a stages.Holder.
	saved atomic.Int64
	fault
}

// loadCursor gives the stored cursor, or a new one at start.
func loadCursor(ctx context.Context, database db.DB, lane int, node string, start int64) (*cursor, error) {
	c := &cursor{lane: int64(lane), node: node}
	var position int64
	err := database.Write(ctx, func(tx *db.Tx) error {
		if err := tx.Exec("INSERT INTO wf_cursor VALUES (?, ?, ?) ON CONFLICT DO NOTHING", lane, node, start).Error; err != nil {
			return err
		}
		return tx.Raw("SELECT position FROM wf_cursor WHERE lane = ? AND node_code = ?", lane, node).Scan(&position).Error
	})
	if err != nil {
		return nil, fmt.Errorf("load the cursor of %s in lane %d: %w", node, lane, err)
	}
	c.taken.Store(position)
	c.saved.Store(position)
	return c, nil
}

// save gives the change that moves the cursor in SQL, by compare-and-set.
func (c *cursor) save(position int64) db.Change {
	return func(tx *db.Tx) error {
		tx.AfterCommit(func() { c.saved.Store(position) })
		return tx.RunOnOne(errFenced, "UPDATE wf_cursor SET position = ? WHERE lane = ? AND node_code = ? AND position = ?",
			position, c.lane, c.node, c.saved.Load())
	}
}

// fault is a node's last error, and when to try again.
type fault struct {
	err     atomic.Pointer[error]
	wait    time.Duration
	retryAt time.Time
}

func (c *cursor) fail(err error) {
	if c.err.Swap(&err) == nil {
		slog.Error("a node cannot work, and will be tried again", "node", c.node, "lane", c.lane, "error", err)
	}
	c.wait = min(max(2*c.wait, firstRetry), lastRetry)
	c.retryAt = time.Now().Add(c.wait)
}

func (c *cursor) succeed() {
	if c.err.Swap(nil) != nil {
		slog.Info("a node works again", "node", c.node, "lane", c.lane)
	}
	c.wait, c.retryAt = 0, time.Time{}
}

func (f *fault) lastError() error {
	if err := f.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (f *fault) mayTry(now time.Time) bool { return !now.Before(f.retryAt) }
