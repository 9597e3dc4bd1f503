package ws

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

const (
	maxQueueBytes = 16 << 20
	// The sizes in memory of a change and of a datum, without their text.
	changeBytes = 128
	datumBytes  = 56
	// keptCapacity is how much of a burst's room an idle connection holds on to.
	keptCapacity = 256
)

// change is an update on its way to one feed.
type change struct {
	feed   *feed
	update live.Update
	bytes  int64
}

// queue stands between the publishers and one connection. Publishers never wait
// for the connection: when the queue is full, they end it.
type queue struct {
	limit    int64
	overflow func()
	// ready is signalled when there may be something to take.
	ready signal
	// length and bytes count a change until it is released.
	length, bytes atomic.Int64

	mu      sync.Mutex
	waiting []change
	full    bool
}

// signal wakes one goroutine. Calls that come before it wakes count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// push runs on the publisher's goroutine.
func (q *queue) push(to *feed, update live.Update) {
	bytes := sizeOf(update)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.full {
		return
	}
	if q.length.Add(1) > q.limit || q.bytes.Add(bytes) > maxQueueBytes {
		q.full, q.waiting = true, nil
		q.overflow()
		return
	}
	if q.waiting = append(q.waiting, change{to, update, bytes}); len(q.waiting) == 1 {
		q.ready.notify()
	}
}

func sizeOf(update live.Update) int64 {
	bytes := changeBytes + datumBytes*(len(update.Values)+len(update.Deleted))
	for i := range update.Values {
		datum := &update.Values[i]
		bytes += len(datum.Key)
		if kind := datum.Value.Kind(); kind == model.KindString || kind == model.KindJSON {
			bytes += len(datum.Value.String())
		}
	}
	return int64(bytes)
}

// take gives all that waits. The batch taken before, now done with, lends its room to the next.
func (q *queue) take(done []change) []change {
	if cap(done) > keptCapacity {
		done = nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	batch := q.waiting
	q.waiting = done[:0]
	return batch
}

// takeOnly gives the changes for some feeds, and leaves the others waiting.
func (q *queue) takeOnly(wanted func(*feed) bool) (batch []change) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(c change) bool {
		if !wanted(c.feed) {
			return false
		}
		batch = append(batch, c)
		return true
	})
	return batch
}

// release stops counting a change that was taken, and hands it over.
func (q *queue) release(taken *change) (*feed, live.Update) {
	c := *taken
	*taken = change{}
	q.length.Add(-1)
	q.bytes.Add(-c.bytes)
	return c.feed, c.update
}
