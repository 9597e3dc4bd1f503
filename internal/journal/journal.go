// Package journal is the contract of the durable log that every report enters
// before it is acknowledged. Backends are in its subpackages, and each passes
// journaltest.
package journal

import (
	"errors"
	"time"

	"github.com/millrace/millrace/internal/report"
)

// ErrClosed is what Append returns after Close.
var ErrClosed = errors.New("the journal is closed")

// ErrTrimmed is what Read returns for a position that Trim has removed.
var ErrTrimmed = errors.New("that part of the journal has been trimmed")

// Journal is a fixed number of ordered logs, the lanes. A position counts the
// reports of a lane from 0. Readers see only what is on disk. Methods may run
// concurrently.
type Journal interface {
	Lanes() int
	// Append adds raw to the lane in raw.Trace and stamps its arrival time, a
	// whole microsecond. The lane's next arrival is more than len(raw.Payload)
	// nanoseconds later, also across restarts and clock steps. Commits finish
	// in the order in which they were handed out.
	Append(raw *report.Raw) (*Commit, error)
	// Bounds gives the positions that can be read: first <= p < head.
	Bounds(lane int) (first, head int64)
	// Grown receives after the lane's head has moved. It serves one reader.
	Grown(lane int) <-chan struct{}
	// Read appends the reports at from <= p < to. It may stop early once they
	// take maxBytes, but gives at least one if there is one.
	Read(dst []report.Raw, lane int, from, to int64, maxBytes int) ([]report.Raw, error)
	// Seek gives the position of the first report that arrived at or after the time, or the head.
	Seek(lane int, arrived int64) (int64, error)
	// CommitTime is how long the report at a position waited to be durable, if that is still known.
	CommitTime(lane int, position int64) (time.Duration, bool)
	// Trim removes the reports before a position.
	Trim(lane int, before int64) error
	// Close finishes the open commits.
	Close() error
}

// Commit stands for one write to disk, which many reports share.
type Commit struct {
	done chan struct{}
	err  error
}

// NewCommit makes an unfinished commit.
func NewCommit() *Commit { return &Commit{done: make(chan struct{})} }

// Finish is called once, by the backend.
func (c *Commit) Finish(err error) {
	c.err = err
	close(c.done)
}

// Done is closed when the commit has ended.
func (c *Commit) Done() <-chan struct{} { return c.done }

// Err waits for the commit. Nil means that its reports are on disk.
func (c *Commit) Err() error {
	<-c.done
	return c.err
}
