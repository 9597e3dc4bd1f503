package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/outbox"
)

var errUnplugged = fmt.Errorf("%w: unplugged", outbox.ErrNotSent)

func TestRetriesKeepOrderAndIDs(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	var first outbox.Command
	p.answerWith(func(_ context.Context, c *outbox.Command) error {
		if c.Name == "on" && c.Attempts < 2 {
			first = *c
			return errors.New("line noise")
		}
		return nil
	})
	on, off := command(kiln, "on"), command(kiln, "off")
	p.add(on, off)
	p.await(off, outbox.Sent)
	arrived, stored := p.wantArrived("on", "off"), p.await(on, outbox.Sent)
	if arrived[0].ID != first.ID || first.RequestID != 1 || arrived[0].RequestID != 1 || arrived[1].RequestID != 2 {
		t.Errorf("first attempt %+v, arrivals %+v; want one id, and request ids 1 and 2", first, arrived)
	}
	if stored.ID != first.ID || stored.Attempts != 3 || stored.Error != "" || string(stored.Body) != `"on"` || stored.FinishedTime == 0 {
		t.Errorf("stored %+v; want it finished after 3 attempts", stored)
	}
}

func TestRollbackSendsNothingAndUsesNoRequestID(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	commands, errConflict := []outbox.Command{command(kiln, "on")}, errors.New("cursor moved")
	if err := p.Write(t.Context(), func(tx *db.Tx) error { return errors.Join(p.Add(tx, commands), errConflict) }); err == nil {
		t.Fatal("the transaction committed")
	}
	p.add(commands...)
	p.await(commands[0], outbox.Sent)
	if id := p.wantArrived("on")[0].RequestID; id != 1 {
		t.Errorf("request id %d; want 1", id)
	}
}

func TestHungTargetEndsAtItsDeadlineAndDelaysNoOther(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	otherArrived := make(chan struct{})
	p.answerWith(func(ctx context.Context, c *outbox.Command) error {
		if c.Target != "kiln-02" {
			close(otherArrived)
			return nil
		}
		<-otherArrived
		<-ctx.Done()
		return ctx.Err()
	})
	stuck := command(kiln, "stuck", to("kiln-02"), living(time.Second))
	p.add(stuck)
	p.awaitCalls(1)
	p.add(command(belt, "prompt", to("kiln-03")))
	if stored := p.await(stuck, outbox.Expired); stored.Error != context.DeadlineExceeded.Error() {
		t.Errorf("error %q; want the last attempt's", stored.Error)
	}
	p.wantArrived("prompt")
}

func TestAbsentDeviceAcrossARestart(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	p.failWith(model.ErrNotListening)
	lasting, brief := command(kiln, "lasting", unsafe), command(kiln, "brief", living(100*time.Millisecond))
	p.add(lasting, brief)
	p.await(brief, outbox.Expired)
	p.awaitCalls(p.calls.Load() + 1)
	writes := p.writes.Load()
	p.awaitCalls(p.calls.Load() + 2)
	if more := p.writes.Load() - writes; more != 0 {
		t.Errorf("polling an absent device made %d writes", more)
	}
	p.stop()
	if stored := p.await(lasting, outbox.Queued); stored.Attempts != 0 || stored.Error != model.ErrNotListening.Error() {
		t.Errorf("stored %+v; want no attempt, and the reason", stored)
	}

	p.failWith(nil)
	p.start()
	later := command(kiln, "later")
	p.add(later)
	p.await(later, outbox.Sent)
	if id := p.wantArrived("lasting", "later")[1].RequestID; id != 3 {
		t.Errorf("request id %d after a restart; want 3", id)
	}
}

func TestCrashRepeatsOnlyTheLastSafeCommand(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	on, off := command(kiln, "on"), command(kiln, "off")
	dose, rinse := command(kiln, "dose", unsafe, to("pump")), command(kiln, "rinse", unsafe, to("pump"))
	crash := make(chan struct{})
	p.answerWith(func(context.Context, *outbox.Command) error { <-crash; return nil })
	p.add(on, off, dose, rinse)
	p.awaitCalls(2)
	p.sqlDown.Store(true) // no outcome is recorded from here on, as after a kill
	close(crash)
	p.stop()
	if calls := p.calls.Load(); calls != 2 {
		t.Fatalf("%d commands were sent; want only the first of each target", calls)
	}

	p.arrived = nil
	p.sqlDown.Store(false)
	p.start()
	if stored := p.await(dose, outbox.Unknown); string(stored.Body) != `"dose"` || stored.DeviceID != kiln {
		t.Errorf("stored %+v; want it as it was added", stored)
	}
	p.await(off, outbox.Sent)
	p.await(rinse, outbox.Sent)
	if calls := p.calls.Load() - 2; calls != 3 {
		t.Errorf("%d commands were sent after the crash; want on, off and rinse", calls)
	}
}

func TestOutcomeIsRecordedOnceTheDatabaseIsBack(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	p.sqlDown.Store(true)
	on, off := command(kiln, "on"), command(kiln, "off")
	p.add(on, off)
	p.eventually("retries of the write", func() bool { return p.writes.Load() >= 3 })
	p.wantArrived("on")
	p.sqlDown.Store(false)
	p.await(off, outbox.Sent)
	p.wantArrived("on", "off")
}

func TestSenderErrorsOfAnUnsafeCommand(t *testing.T) {
	for name, test := range map[string]struct {
		first    func() error
		state    outbox.State
		attempts int
	}{
		"nothing left":     {func() error { return errUnplugged }, outbox.Sent, 2},
		"may have arrived": {func() error { return errors.New("cut short") }, outbox.Unknown, 1},
		"refused":          {func() error { return model.Invalidf("no such port") }, outbox.Failed, 1},
		"panic":            {func() error { panic("driver bug") }, outbox.Unknown, 1},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlant(t)
			p.answerWith(func(context.Context, *outbox.Command) error {
				if p.calls.Load() == 1 {
					return test.first()
				}
				return nil
			})
			dose, next := command(kiln, "dose", unsafe), command(kiln, "next")
			p.add(dose, next)
			p.await(next, outbox.Sent)
			if stored := p.await(dose, test.state); stored.Attempts != test.attempts {
				t.Errorf("%d attempts; want %d", stored.Attempts, test.attempts)
			}
		})
	}
}

func TestCommandsThatAreNeverSent(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	stale := command(kiln, "stale", living(-time.Hour))
	broken := command(kiln, "broken", func(c *outbox.Command) { c.Fail(errors.New("no reading")) })
	alien := command(kiln, "alien", func(c *outbox.Command) { c.Kind = "pigeon" })
	p.add(stale, broken, alien)
	p.await(stale, outbox.Expired)
	p.await(broken, outbox.Failed)
	p.await(alien, outbox.Failed)
	p.wantArrived()
}

func TestHeldCommandsWaitUntilTheyExpire(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	p.held.Store(true)
	lasting, brief := command(kiln, "lasting"), command(kiln, "brief", living(50*time.Millisecond))
	p.add(lasting, brief)
	if stored := p.await(brief, outbox.Expired); stored.Error != "dispatch was switched off" {
		t.Errorf("error %q; want it to name the switch", stored.Error)
	}
	p.wantArrived()
	p.held.Store(false)
	p.await(lasting, outbox.Sent)
	p.wantArrived("lasting")
}

func TestPaceSpacesCommandsAndDropsNone(t *testing.T) {
	const pace = 60 * time.Millisecond
	p := newPlant(t)
	began := time.Now()
	for _, text := range []string{"on", "off", "on"} {
		// Each is added after the queue has run empty, which must not reset the pace.
		next := command(kiln, text, paced(pace))
		p.add(next)
		p.await(next, outbox.Sent)
	}
	if took := p.wantArrived("on", "off", "on")[2].at.Sub(began); took < 2*pace-time.Millisecond {
		t.Errorf("three commands left within %v; want %v between them", took, pace)
	}
}

func TestPacedDeviceHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	slow := paced(time.Hour)
	on, repeat := command(kiln, "on", slow), command(kiln, "on", slow)
	light := command(kiln, "light", slow, func(c *outbox.Command) { c.TraceID = on.TraceID })
	off, other := command(kiln, "off", slow), command(belt, "on", slow)
	p.add(light, on, repeat, off, other)
	p.await(other, outbox.Sent)
	p.await(repeat, outbox.Skipped)
	p.await(off, outbox.Queued)
	p.wantArrived("light", "on", "on")
}

func TestOnlyAPacedCommandRightAfterItsTwinIsARepeat(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	slow := paced(time.Hour)
	unpaced := []outbox.Command{command(belt, "pulse"), command(belt, "pulse")}
	again, last := command(kiln, "on", slow), command(belt, "last")
	p.add(append(unpaced, command(kiln, "on", slow), command(belt, "off"), again, last)...)
	p.await(last, outbox.Sent)
	p.await(again, outbox.Queued)
	p.wantArrived("pulse", "pulse", "on", "off", "last")
}

func BenchmarkCommitToSend(b *testing.B) {
	p := newPlant(b)
	sent := make(chan time.Time, 1)
	p.answerWith(func(context.Context, *outbox.Command) error { sent <- time.Now(); return nil })
	var committed time.Time
	var waited time.Duration
	for b.Loop() {
		next := command(kiln, "on")
		err := p.Write(b.Context(), func(tx *db.Tx) error {
			tx.AfterCommit(func() { committed = time.Now() })
			return p.Add(tx, []outbox.Command{next})
		})
		if err != nil {
			b.Fatal(err)
		}
		waited += (<-sent).Sub(committed)
		p.await(next, outbox.Sent)
	}
	b.ReportMetric(float64(waited.Microseconds())/float64(b.N), "µs/commit-to-send")
}
