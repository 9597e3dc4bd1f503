package db

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"sync"
	"time"
)

const (
	// maxGroup bounds how long a person's write can wait behind the pipeline's.
	maxGroup = 64
	// askEvery is how often the outcome of a commit in doubt is asked for.
	askEvery = 250 * time.Millisecond
)

// ErrInDoubt means that a transaction may or may not have been committed.
var ErrInDoubt = errors.New("the answer to a commit was lost")

var errClosed = errors.New("the database is closed")

// Session is a backend's connection for writing. One goroutine uses it.
type Session interface {
	Begin() (*Tx, error)
	// Commit is followed by Rollback if it fails.
	Commit() error
	Rollback()
	Close() error
}

// DoubtError is what Session.Commit gives when it does not know its outcome.
type DoubtError struct {
	Cause error
	// Committed finds the outcome, once the server can be reached.
	Committed func() (bool, error)
}

func (e *DoubtError) Error() string { return fmt.Sprintf("%v: %v", ErrInDoubt, e.Cause) }

// Unwrap makes it an ErrInDoubt.
func (e *DoubtError) Unwrap() []error { return []error{ErrInDoubt, e.Cause} }

// Writer is the writing half of DB for every backend.
type Writer struct {
	session          Session
	people, pipeline chan *request
	quit, done       chan struct{}
	closing          sync.Once
	closeErr         error
	// While a transaction is in doubt, no other begins.
	doubt *doubt
	announcements
}

type doubt struct {
	*DoubtError
	tx    *Tx
	group []*request
}

type request struct {
	change Change
	result chan error
	// leave holds a pass while the caller may go without the result: nil before
	// the change has run, later its doubt. The writer takes it to run the change.
	leave   chan *DoubtError
	claimed bool
}

// claim tells whether the caller is still there, and keeps it there.
func (r *request) claim() bool {
	select {
	case lost := <-r.leave:
		r.claimed = lost == nil
	default:
	}
	return r.claimed
}

// StartWriter takes over a session. Once shutdown has ended, a doubt that cannot be settled stops the writer.
func StartWriter(shutdown context.Context, session Session) *Writer {
	w := &Writer{
		session: session, people: make(chan *request), pipeline: make(chan *request),
		quit: make(chan struct{}), done: make(chan struct{}),
	}
	go w.serve(shutdown)
	return w
}

// Write implements DB.
func (w *Writer) Write(ctx context.Context, change Change) error {
	return w.submit(ctx, w.people, change)
}

// WriteBehind implements DB.
func (w *Writer) WriteBehind(ctx context.Context, change Change) error {
	return w.submit(ctx, w.pipeline, change)
}

// Close waits for the transaction under way. Later writes fail.
func (w *Writer) Close() error {
	w.closing.Do(func() {
		close(w.quit)
		<-w.done
		w.closeErr = w.session.Close()
	})
	return w.closeErr
}

func (w *Writer) submit(ctx context.Context, queue chan<- *request, change Change) error {
	req := &request{change: change, result: make(chan error, 1), leave: make(chan *DoubtError, 1)}
	req.leave <- nil
	select {
	case queue <- req:
	case <-ctx.Done():
		return ctx.Err()
	case <-w.done:
		return errClosed
	}
	select {
	case err := <-req.result:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-req.result:
		return err
	case lost := <-req.leave:
		if lost != nil {
			return lost
		}
		return ctx.Err()
	}
}

func (w *Writer) serve(shutdown context.Context) {
	defer close(w.done)
	for open := true; open; {
		open = w.serveNext()
		if w.doubt != nil && (!open || shutdown.Err() != nil && w.settle() != nil) {
			reply(w.doubt.group, w.doubt.DoubtError)
			return
		}
	}
}

func (w *Writer) serveNext() (open bool) {
	select {
	case req := <-w.people:
		w.answer([]*request{req})
		return true
	default:
	}
	var askAgain <-chan time.Time
	if w.doubt != nil {
		askAgain = time.After(askEvery)
	}
	select {
	case req := <-w.people:
		w.answer([]*request{req})
	case req := <-w.pipeline:
		w.answer(gather([]*request{req}, w.pipeline, maxGroup))
	case <-askAgain:
		w.conclude(nil, w.settle())
	case <-w.quit:
		return false
	}
	return true
}

// gather adds the requests that are waiting.
func gather(group []*request, queue <-chan *request, limit int) []*request {
	for len(group) < limit {
		select {
		case req := <-queue:
			group = append(group, req)
		default:
			return group
		}
	}
	return group
}

func reply(group []*request, err error) {
	for _, req := range group {
		req.result <- err
	}
}

func (w *Writer) answer(group []*request) {
	tx, err := w.begin()
	if err == nil {
		group = slices.DeleteFunc(group, func(req *request) bool { return !req.claim() })
		err = w.finish(tx, group)
	}
	if lost, ok := errors.AsType[*DoubtError](err); ok {
		w.doubt = &doubt{lost, tx, group}
		for _, req := range group {
			req.leave <- lost
		}
		return
	}
	if err != nil && len(group) > 1 && !errors.Is(err, ErrUnavailable) {
		for _, req := range group {
			w.answer([]*request{req})
		}
		return
	}
	w.conclude(group, err)
}

// conclude answers a group. In an outage those who wait get the same answer, or
// the timeouts of a server that hangs would add up along the queues. They are
// gathered first, so that a caller's next try is not among them.
func (w *Writer) conclude(group []*request, err error) {
	if errors.Is(err, ErrUnavailable) {
		group = gather(gather(group, w.people, math.MaxInt), w.pipeline, math.MaxInt)
	}
	reply(group, err)
}

func (w *Writer) begin() (*Tx, error) {
	if err := w.settle(); err != nil {
		return nil, err
	}
	return w.session.Begin()
}

// settle ends the doubt, if there is one, and answers its callers.
func (w *Writer) settle() error {
	if w.doubt == nil {
		return nil
	}
	committed, err := w.doubt.Committed()
	switch {
	case err != nil:
		return err
	case committed:
		w.doubt.tx.afterCommit()
		w.announce(w.doubt.tx.topics)
		reply(w.doubt.group, nil)
	default:
		reply(w.doubt.group, w.doubt.Cause)
	}
	w.doubt = nil
	return nil
}

func (w *Writer) finish(tx *Tx, group []*request) error {
	if err := w.applyAndCommit(tx, group); err != nil {
		w.session.Rollback()
		return err
	}
	tx.afterCommit()
	w.announce(tx.topics)
	return nil
}

func (w *Writer) applyAndCommit(tx *Tx, group []*request) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic in transaction: %v\n%s", cause, debug.Stack())
		}
	}()
	for _, req := range group {
		if err := req.change(tx); err != nil {
			return err
		}
	}
	return w.session.Commit()
}
