package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime/debug"

	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/db"
)

// maxGroup bounds how long a person's write can wait behind the pipeline's.
const maxGroup = 64

var errClosed = errors.New("the database is closed")

// writer owns the one connection that writes.
type writer struct {
	pool       *sql.DB
	statements *statements
	gorm       *gorm.DB
	people     chan request
	pipeline   chan request
	quit, done chan struct{}
}

type request struct {
	change db.Change
	result chan error
}

func startWriter(ctx context.Context, pool *sql.DB) (*writer, error) {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	handle, err := openGorm(conn)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	w := &writer{
		pool: pool, statements: newStatements(conn), gorm: handle,
		people: make(chan request), pipeline: make(chan request),
		quit: make(chan struct{}), done: make(chan struct{}),
	}
	go w.serve()
	return w, nil
}

// Write implements db.DB.
func (w *writer) Write(ctx context.Context, change db.Change) error {
	return w.submit(ctx, w.people, change)
}

// WriteBehind implements db.DB.
func (w *writer) WriteBehind(ctx context.Context, change db.Change) error {
	return w.submit(ctx, w.pipeline, change)
}

// submit gives up only before the change is taken, so its caller always learns the outcome.
func (w *writer) submit(ctx context.Context, queue chan<- request, change db.Change) error {
	req := request{change, make(chan error, 1)}
	select {
	case queue <- req:
		return <-req.result
	case <-ctx.Done():
		return ctx.Err()
	case <-w.quit:
		return errClosed
	}
}

func (w *writer) serve() {
	defer close(w.done)
	for {
		select {
		case req := <-w.people:
			w.answer([]request{req})
			continue
		default:
		}
		select {
		case req := <-w.people:
			w.answer([]request{req})
		case req := <-w.pipeline:
			w.answer(w.gather(req))
		case <-w.quit:
			return
		}
	}
}

func (w *writer) gather(first request) []request {
	group := []request{first}
	for len(group) < maxGroup {
		select {
		case req := <-w.pipeline:
			group = append(group, req)
		default:
			return group
		}
	}
	return group
}

func (w *writer) answer(group []request) {
	err := w.transact(group)
	for i, req := range group {
		if err != nil && len(group) > 1 {
			req.result <- w.transact(group[i : i+1])
		} else {
			req.result <- err
		}
	}
}

func (w *writer) transact(group []request) error {
	if _, err := w.statements.Run("BEGIN IMMEDIATE"); err != nil {
		return fmt.Errorf("begin transaction: %w", err)
	}
	tx := &db.Tx{DB: w.gorm, Bulk: w.statements}
	if err := w.applyAndCommit(tx, group); err != nil {
		// This fails only where SQLite has rolled back by itself.
		_, _ = w.statements.Run("ROLLBACK")
		return err
	}
	tx.Committed()
	return nil
}

func (w *writer) applyAndCommit(tx *db.Tx, group []request) (err error) {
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
	if _, err := w.statements.Run("COMMIT"); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	return nil
}

func (w *writer) close() error {
	close(w.quit)
	<-w.done
	return errors.Join(w.statements.close(), w.pool.Close())
}
