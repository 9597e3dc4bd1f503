package ingress

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
)

// flood submits for a tenant as fast as the pacer allows, and counts.
func flood(t *testing.T, p *Pacer, tenant uuid.UUID, admitted *atomic.Int64, most int) {
	go func() {
		allowance := 0
		for n := 0; n < most && p.admit(t.Context(), tenant, &allowance, 1) == nil; n++ {
			admitted.Add(1)
		}
	}()
}

func TestIntakeFollowsTheLanesAndIsSharedByTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPacer()
		var crowd, single atomic.Int64
		for range 50 {
			flood(t, p, uuid.UUID{1}, &crowd, 1e6)
		}
		synctest.Wait()
		if crowd.Load() > targetBacklog+50 {
			t.Fatalf("%d reports came in before the lanes had moved", crowd.Load())
		}
		flood(t, p, uuid.UUID{2}, &single, 1e6)
		before, done := crowd.Load(), int64(0)
		for range 200 {
			synctest.Wait()
			done += 2 * turn
			p.Progress(2*turn, 0, crowd.Load()+single.Load()-done)
		}
		synctest.Wait()
		if backlog := crowd.Load() + single.Load() - done; backlog > targetBacklog+4*turn {
			t.Errorf("the backlog has grown to %d", backlog)
		}
		if got, others := single.Load(), crowd.Load()-before; got < others*9/10 || others == 0 {
			t.Errorf("a tenant with one sender got %d, and one with fifty %d", got, others)
		}
	})
}

func TestDeepBacklogShrinksWhileSendersGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPacer()
		var admitted atomic.Int64
		p.Progress(1000, 0, 1e7)
		flood(t, p, uuid.UUID{1}, &admitted, 1e6)
		for range 100 {
			synctest.Wait()
			p.Progress(1000, 0, 1e7)
		}
		if got := admitted.Load(); got < 45_000 || got > 55_000 {
			t.Errorf("%d reports came in while the lanes ran 100,000; want about half", got)
		}
	})
}

func TestIntakeDoesNotWaitForLanesThatStandStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPacer()
		var admitted atomic.Int64
		flood(t, p, uuid.UUID{1}, &admitted, 5*targetBacklog)
		time.Sleep(patience)
		synctest.Wait()
		if admitted.Load() != 5*targetBacklog {
			t.Errorf("%d reports came in; want all", admitted.Load())
		}
	})
}
