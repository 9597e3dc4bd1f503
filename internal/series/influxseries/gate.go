package influxseries

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/series/inflight"
)

// gate keeps writes out of the one window that is being rewritten, where they would be lost. All others pass.
type gate struct {
	closing sync.Mutex
	closed  atomic.Pointer[closure]
	writes  inflight.Writes
}

type closure struct {
	entity uuid.UUID
	window series.Span
	ended  chan struct{}
}

// close returns once no write is in the window.
func (g *gate) close(entity uuid.UUID, window series.Span) (reopen func()) {
	g.closing.Lock()
	c := &closure{entity, window, make(chan struct{})}
	g.closed.Store(c)
	g.writes.Await()
	return func() {
		g.closed.Store(nil)
		close(c.ended)
		g.closing.Unlock()
	}
}

// pass waits until rows may be written.
func (g *gate) pass(ctx context.Context, rows []series.Row) (write interface{ Done() }, _ error) {
	for {
		write, c := g.writes.Begin(), g.closed.Load()
		if c == nil || !slices.ContainsFunc(rows, c.stops) {
			return write, nil
		}
		write.Done()
		select {
		case <-c.ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (c *closure) stops(row series.Row) bool {
	return row.Entity == c.entity && slices.ContainsFunc(row.Readings, func(reading model.Reading) bool { return c.window.Holds(reading.Time) })
}
