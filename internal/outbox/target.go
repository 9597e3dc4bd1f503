package outbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/millrace/millrace/internal/model"
)

const (
	// sendTimeout ends an attempt on a target that hangs.
	sendTimeout = 10 * time.Second
	// pollEvery is how soon a target notices what does not wake it: a device
	// that began to listen, a hold that was lifted, a command that expired.
	pollEvery = 200 * time.Millisecond

	firstBackoff = 25 * time.Millisecond
	maxDoublings = 6
)

func backoff(failures int) time.Duration { return firstBackoff << min(failures, maxDoublings) }

// target sends the commands of one port or device. It has a goroutine for as long as it has work.
type target struct {
	outbox *Outbox
	key    targetKey
	wake   chan struct{}
	inbox  []*Command // guarded by outbox.mu; the rest belongs to the goroutine

	queue    *queue
	lastSent *Command // nil if anything else may have reached the target since
	failures int      // in a row
	retryAt  time.Time
	sweepAt  time.Time
}

// run begins no new step once stop is closed; ctx outlives stop, for the step under way.
func (t *target) run(ctx context.Context, stop <-chan struct{}) {
	timer := time.NewTimer(pollEvery)
	defer timer.Stop()
	for t.outbox.collect(t) {
		select {
		case <-stop:
			t.requeueUnsent(ctx)
			return
		default:
		}
		wait, err := t.step(ctx, time.Now())
		if err != nil {
			slog.Error("stopped before a command's progress was recorded", "target", t.key.name, "error", err)
			return
		}
		if wait > 0 && !t.queue.idle() {
			timer.Reset(wait)
			select {
			case <-timer.C:
			case <-t.wake:
			case <-stop:
			}
		}
	}
}

// step does the one thing that is due, or tells how long nothing will be. It
// writes at most once, so a hold or an expiry is always checked right before a send.
func (t *target) step(ctx context.Context, now time.Time) (wait time.Duration, err error) {
	if !now.Before(t.sweepAt) {
		return 0, t.expire(ctx, now)
	}
	next := t.queue.choose(now)
	switch {
	case next.oldest != next.ready && repeats(next.oldest, t.lastSent):
		next.oldest.Error = "repeats command " + t.lastSent.ID.String()
		return 0, t.end(ctx, next.oldest, Skipped)
	case next.ready == nil || t.outbox.held():
		return next.wait, nil
	case now.Before(t.retryAt):
		return min(t.retryAt.Sub(now), pollEvery), nil
	case !now.Before(next.ready.expiry()):
		return 0, t.expire(ctx, now)
	case next.ready.UnsafeToRepeat && next.ready.State != Sending:
		next.ready.State = Sending
		return 0, t.outbox.record(ctx, next.ready)
	default:
		return 0, t.attempt(ctx, next.ready, now)
	}
}

func (t *target) expire(ctx context.Context, now time.Time) error {
	expired := t.queue.removeExpired(now)
	for _, command := range expired {
		if command.Error == "" && t.outbox.held() {
			command.Error = "dispatch was switched off"
		}
		command.finish(Expired)
	}
	if len(expired) > 0 {
		slog.Warn("commands expired", "target", t.key.name, "count", len(expired),
			"trace", expired[0].TraceID, "error", expired[0].Error)
	}
	err := t.outbox.record(ctx, expired...)
	t.sweepAt = time.Now().Add(pollEvery)
	return err
}

func (t *target) attempt(ctx context.Context, command *Command, now time.Time) error {
	err := t.send(ctx, command)
	if errors.Is(err, model.ErrNotListening) {
		return t.awaitListener(ctx, command, err)
	}
	command.Attempts++
	if err != nil {
		return t.fail(ctx, command, err)
	}
	t.lastSent, t.failures, command.Error = command, 0, ""
	t.queue.charge(command, now)
	return t.end(ctx, command, Sent)
}

func (t *target) send(ctx context.Context, command *Command) (err error) {
	sender := t.outbox.senders[command.Kind]
	if sender == nil {
		return model.Invalidf("this server cannot send commands of kind %q", command.Kind)
	}
	if guard := t.outbox.guards[command.Kind]; guard != nil {
		if err := guard(command); err != nil {
			return err
		}
	}
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("sender panicked", "kind", command.Kind, "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("sender panicked: %v", cause)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, min(sendTimeout, time.Until(command.expiry())))
	defer cancel()
	return sender.Send(ctx, command)
}

// awaitListener records the reason once. The polls that follow touch only memory,
// which leaves a command that is unsafe to repeat in Sending throughout.
func (t *target) awaitListener(ctx context.Context, command *Command, reason error) error {
	t.retryAt = time.Now().Add(pollEvery)
	if command.Error == reason.Error() {
		return nil
	}
	command.Error = reason.Error()
	return t.outbox.record(ctx, command)
}

func (t *target) fail(ctx context.Context, command *Command, cause error) error {
	if command.Attempts == 1 {
		slog.Warn("cannot send command", "target", t.key.name, "trace", command.TraceID, "error", cause)
	}
	t.lastSent, command.Error = nil, cause.Error()
	var refused *model.CallerError
	if errors.As(cause, &refused) {
		return t.end(ctx, command, Failed)
	}
	t.retryAt = time.Now().Add(backoff(t.failures))
	t.failures++
	if command.UnsafeToRepeat && !errors.Is(cause, ErrNotSent) {
		return t.end(ctx, command, Unknown)
	}
	command.State = Queued
	return t.outbox.record(ctx, command)
}

func (t *target) end(ctx context.Context, command *Command, state State) error {
	t.queue.pop(command)
	command.finish(state)
	return t.outbox.record(ctx, command)
}

// requeueUnsent takes back the mark of commands that are known not to have left,
// so that they are sent after an orderly restart in place of ending Unknown.
func (t *target) requeueUnsent(ctx context.Context) {
	var unsent []*Command
	for _, l := range t.queue.lines {
		if len(l.waiting) > 0 && l.waiting[0].State == Sending {
			l.waiting[0].State = Queued
			unsent = append(unsent, l.waiting[0].Command)
		}
	}
	if err := t.outbox.record(ctx, unsent...); err != nil {
		slog.Error("unsent commands will end UNKNOWN", "target", t.key.name, "error", err)
	}
}
