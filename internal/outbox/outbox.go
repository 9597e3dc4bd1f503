// Package outbox is the only way out for commands. A command is stored by the
// transaction that causes it, and then sent at least once, unless it expires first.
//
// Each target takes one command at a time, in order, and the outcome is recorded before
// the next is sent, so a crash can repeat only the last one. The one exception to the
// order: a command that waits for its device's pace is overtaken by those of other devices.
package outbox

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
)

// stopGrace lets a send under way finish and be recorded, so that an orderly stop repeats nothing.
const stopGrace = 2 * time.Second

// Outbox stores and dispatches commands. Methods may run concurrently.
type Outbox struct {
	database db.DB
	senders  map[Kind]Sender
	held     func() bool
	counters map[Kind]Counter
	guards   map[Kind]Guard

	mu      sync.Mutex
	targets map[targetKey]*target // those with work to do
	start   func(*target)         // nil unless Run is running
}

type targetKey struct {
	kind Kind
	name string
}

// Open takes up the commands that were unfinished at the last stop.
// Nothing is sent while held, which must be cheap, returns true.
func Open(ctx context.Context, database db.DB, senders map[Kind]Sender, held func() bool) (*Outbox, error) {
	o := &Outbox{database: database, senders: senders, held: held, counters: map[Kind]Counter{}, guards: map[Kind]Guard{}, targets: map[targetKey]*target{}}
	waiting, err := o.recoverUnfinished(ctx)
	if err != nil {
		return nil, fmt.Errorf("load unfinished commands: %w", err)
	}
	o.enqueue(waiting)
	return o, nil
}

// Counter gives a device's next request id, which is used up once tx commits.
type Counter func(tx *db.Tx, device uuid.UUID) (int32, error)

// CountWith has the commands of a kind numbered by counter, for devices that get calls from others too.
// Call it before the first Add.
func (o *Outbox) CountWith(kind Kind, counter Counter) { o.counters[kind] = counter }

// Guard judges a command anew before each attempt. Its error counts as the Sender's.
type Guard func(command *Command) error

// GuardWith has the commands of a kind judged by guard. Call it before Run.
func (o *Outbox) GuardWith(kind Kind, guard Guard) { o.guards[kind] = guard }

// Add stores commands in tx and has them sent once it commits. It gives each stored
// command its ID, RequestID and State, and leaves the slice as it was.
func (o *Outbox) Add(tx *db.Tx, commands []Command) error {
	var waiting []*Command
	for _, command := range commands {
		if err := o.insert(tx, &command); err != nil {
			return fmt.Errorf("store command for %s %s: %w", command.Kind, command.Target, err)
		}
		if !command.finished() {
			waiting = append(waiting, &command)
		}
	}
	if len(waiting) > 0 {
		tx.AfterCommit(func() { o.enqueue(waiting) })
	}
	return nil
}

// Run sends commands until ctx ends. It is called once, and the database stays open until it returns.
func (o *Outbox) Run(ctx context.Context) error {
	work, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	var running sync.WaitGroup

	o.mu.Lock()
	o.start = func(t *target) { running.Go(func() { t.run(work, ctx.Done()) }) }
	for _, t := range o.targets {
		o.start(t)
	}
	o.mu.Unlock()

	<-ctx.Done()
	o.mu.Lock()
	o.start = nil
	o.mu.Unlock()
	defer time.AfterFunc(stopGrace, abandon).Stop()
	running.Wait()
	return nil
}

func (o *Outbox) enqueue(commands []*Command) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, command := range commands {
		t := o.targetOf(command)
		t.inbox = append(t.inbox, command)
		select {
		case t.wake <- struct{}{}:
		default:
		}
	}
}

// targetOf is called with mu held.
func (o *Outbox) targetOf(command *Command) *target {
	key := targetKey{command.Kind, command.Target}
	t := o.targets[key]
	if t == nil {
		t = &target{outbox: o, key: key, wake: make(chan struct{}, 1), queue: newQueue()}
		o.targets[key] = t
		if o.start != nil {
			o.start(t)
		}
	}
	return t
}

// collect moves a target's new commands to its queue. It reports false, and
// forgets the target, when that leaves it with nothing to do.
func (o *Outbox) collect(t *target) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, command := range t.inbox {
		t.queue.push(command)
	}
	t.inbox = nil
	if t.queue.idle() {
		delete(o.targets, t.key)
		return false
	}
	return true
}
