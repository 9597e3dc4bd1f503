package rpc

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/db"
)

const (
	// maxBatch keeps the writer's transactions short.
	maxBatch = 200
	// maxBacklog is how far the database may fall behind before new calls are refused.
	maxBacklog = 20_000
	retryEvery = 500 * time.Millisecond
)

// recorder writes changes in the order they were added, without making anyone wait. It waits out a database that is down.
type recorder struct {
	database db.DB
	wake     chan struct{}
	ended    chan struct{}

	mu      sync.Mutex
	batches []*batch
	backlog int
}

type batch struct {
	changes []db.Change
	stored  chan struct{}
	last    bool
}

func newRecorder(database db.DB) *recorder {
	return &recorder{database: database, wake: make(chan struct{}, 1), ended: make(chan struct{})}
}

// add gives a channel that is closed once change is on disk.
func (r *recorder) add(change db.Change) <-chan struct{} { return r.push(change, false) }

// finishWith has run return once change is on disk.
func (r *recorder) finishWith(change db.Change) { r.push(change, true) }

func (r *recorder) push(change db.Change, last bool) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if count := len(r.batches); count == 0 || len(r.batches[count-1].changes) == maxBatch {
		r.batches = append(r.batches, &batch{stored: make(chan struct{})})
	}
	b := r.batches[len(r.batches)-1]
	b.changes, b.last = append(b.changes, change), b.last || last
	r.backlog++
	select {
	case r.wake <- struct{}{}:
	default:
	}
	return b.stored
}

func (r *recorder) pop() *batch {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.batches) == 0 {
		return nil
	}
	b := r.batches[0]
	r.batches[0], r.batches = nil, r.batches[1:]
	r.backlog -= len(b.changes)
	return b
}

func (r *recorder) behind() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.backlog >= maxBacklog
}

func (r *recorder) await(ctx context.Context, stored <-chan struct{}) error {
	select {
	case <-stored:
		return nil
	case <-r.ended:
		return errStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *recorder) run(ctx context.Context) {
	defer close(r.ended)
	for {
		b := r.pop()
		if b == nil {
			<-r.wake
			continue
		}
		if err := r.write(ctx, b); err != nil {
			slog.Error("stopped before the progress of calls was recorded", "error", err)
			return
		}
		close(b.stored)
		if b.last {
			return
		}
	}
}

// write fails only when ctx ends.
func (r *recorder) write(ctx context.Context, b *batch) error {
	for first := true; ; first = false {
		err := r.database.WriteBehind(ctx, db.Together(b.changes))
		if err == nil {
			return nil
		}
		if first {
			slog.Error("cannot record the progress of calls; trying again", "error", err)
		}
		select {
		case <-time.After(retryEvery):
		case <-ctx.Done():
			return err
		}
	}
}
