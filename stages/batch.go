// Package stages has a file for each of the nodes n1 to n8. A stage works on a
// batch, so that its I/O happens once, while each report keeps its own outcome.
// Stages never call each other. Each lane has its own, so they need no locks.
package stages

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/google/uuid"
	"golang.org/x/time/rate"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
)

// Stage is one node of the workflow.
type Stage interface {
	// Run marks a bad report, which fails alone. An error means that the stage
	// itself could not work, and it will be given the reports again.
	Run(ctx context.Context, batch *Batch) error
}

// Holder is a storing stage whose writes are not durable when Run returns.
// After any error it is given again all that followed its last Sync.
type Holder interface {
	// Release writes what was held back until now. It gives the time when more is due, or zero.
	Release(ctx context.Context, now time.Time) (next time.Time, err error)
	// Sync makes durable what has been written. It gives the first position that is still held back.
	Sync(ctx context.Context) (heldFrom int64, err error)
}

// Listener is a stage that also takes the events of its lane's entities. It misses those that come while it is off.
type Listener interface {
	// Hear adds what the events cause to the batch, which has no reports but the stand-ins that it adds. After an error it is given them again.
	Hear(ctx context.Context, batch *Batch, events []event.Event) error
}

// Directory is what stages need to know of devices and profiles. Nil means unknown.
type Directory interface {
	Device(id uuid.UUID) *model.Device
	DeviceByCode(tenant uuid.UUID, code string) (*model.Device, error)
	Profile(id uuid.UUID) *model.Profile
	ProfileByName(tenant uuid.UUID, name string) *model.Profile
	ProfileByTopic(tenant uuid.UUID, topic string) *model.Profile
}

// Batch is reports of one lane, in order.
type Batch struct {
	// Reports are those that reach the running stage.
	Reports []*report.Report
	// From and To are the journal positions of a first run.
	From, To int64
	// Again marks reports that have been run before: a catch-up or a replay.
	Again bool
	// Closing marks the last batch of a replay: a report of each device whose alarm the replay has left active.
	Closing bool
	// DryRun forbids every lasting effect. Changes are dropped.
	DryRun bool

	// Changes are committed together with the batch's traces.
	Changes []db.Change
	// OnDiscard are called if that commit does not happen.
	OnDiscard []func()
	// Commands counts those among the Changes.
	Commands int
}

// Each calls visit for every report that has not failed in this stage. A panic fails only its report.
func (b *Batch) Each(visit func(*report.Report)) {
	for next := 0; next < len(b.Reports); next++ {
		err := Guard(func() error {
			for ; next < len(b.Reports); next++ {
				if r := b.Reports[next]; r.Outcome.Status != report.Failed {
					visit(r)
				}
			}
			return nil
		})
		if err != nil {
			b.Reports[next].Fail("%v", err)
		}
	}
}

// PanicError is a panic that Guard has caught.
type PanicError struct{ Cause any }

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Cause) }

// Guard turns a panic in work into a *PanicError, and logs where it happened.
func Guard(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &PanicError{cause}
			logPanic.Do(func() { slog.Error("a stage panicked", "cause", cause, "stack", string(debug.Stack())) })
		}
	}()
	return work()
}

// A stage that panics on every report must not fill the disk with stacks.
var logPanic = rate.Sometimes{First: 10, Interval: 10 * time.Second}
