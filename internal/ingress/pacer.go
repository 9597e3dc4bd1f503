package ingress

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
)

const (
	// targetBacklog, in units of cost, is about a tenth of a second of work.
	targetBacklog = 16_384
	// turn is what a waiting sender may submit before it waits again.
	turn = 32
	// patience is how long the lanes may stand still before intake stops waiting for them.
	patience = 500 * time.Millisecond
)

// cost weighs reports by the work they make: a small one is one unit.
func cost(reports, bytes int) int { return reports + bytes/256 }

// Pacer holds intake to the speed of the lanes while they make progress, and
// shares that speed evenly between tenants, then between a tenant's senders.
// When the lanes stand still it lets everything in: the journal is for that.
type Pacer struct {
	credit atomic.Int64
	// open is set from when the lanes are found standing still until they move.
	open   atomic.Bool
	queued atomic.Bool

	mu       sync.Mutex
	tenants  []*tenantQueue // in the order of their turns
	byTenant map[uuid.UUID]*tenantQueue
	stall    *time.Timer
	// moved is closed by the next Progress. It is nil while nobody waits for that.
	moved chan struct{}
}

type tenantQueue struct {
	id      uuid.UUID
	waiters []waiter
}

type waiter struct {
	grant   int
	granted chan struct{}
}

// NewPacer starts with an empty backlog.
func NewPacer() *Pacer {
	p := &Pacer{byTenant: map[uuid.UUID]*tenantQueue{}}
	p.credit.Store(targetBacklog)
	p.stall = time.AfterFunc(patience, p.giveWay)
	p.stall.Stop()
	return p
}

// admit pays for a message from the sender's allowance or the common credit, or waits for a turn.
func (p *Pacer) admit(ctx context.Context, tenant uuid.UUID, allowance *int, units int) error {
	switch {
	case *allowance >= units:
		*allowance -= units
		return nil
	case p.open.Load():
		return nil
	case !p.queued.Load() && p.credit.Load() > 0:
		p.credit.Add(int64(-units))
		return nil
	}
	w := waiter{grant: max(units, turn), granted: make(chan struct{})}
	p.enqueue(tenant, w)
	select {
	case <-w.granted:
		*allowance = w.grant - units
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Pacer) enqueue(tenant uuid.UUID, w waiter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.tenants) == 0 {
		p.stall.Reset(patience)
	}
	queue := p.byTenant[tenant]
	if queue == nil {
		queue = &tenantQueue{id: tenant}
		p.byTenant[tenant], p.tenants = queue, append(p.tenants, queue)
	}
	queue.waiters = append(queue.waiters, w)
	p.grant()
}

// Progress tells the pacer that a lane has finished some reports, of so many
// payload bytes, and how many reports all lanes have left.
func (p *Pacer) Progress(reports, bytes int, backlog int64) {
	done := int64(cost(reports, bytes))
	room := targetBacklog - backlog*done/int64(reports)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.moved != nil {
		close(p.moved)
		p.moved = nil
	}
	p.open.Store(false)
	if room > 0 {
		p.credit.Store(room)
	} else {
		// A deep backlog drains at half speed, so that senders are not cut off meanwhile.
		p.credit.Store(min(p.credit.Load(), done) + (done+1)/2)
	}
	p.grant()
	if len(p.tenants) > 0 {
		p.stall.Reset(patience)
	}
}

// nextProgress gives a channel that is closed when a lane next finishes some reports.
func (p *Pacer) nextProgress() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.moved == nil {
		p.moved = make(chan struct{})
	}
	return p.moved
}

func (p *Pacer) giveWay() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.tenants) > 0 {
		p.open.Store(true)
		p.grant()
	}
}

// grant hands out turns, a tenant at a time, while credit lasts.
func (p *Pacer) grant() {
	for len(p.tenants) > 0 && (p.credit.Load() > 0 || p.open.Load()) {
		queue := p.tenants[0]
		w := queue.waiters[0]
		p.tenants, queue.waiters = p.tenants[1:], queue.waiters[1:]
		if len(queue.waiters) > 0 {
			p.tenants = append(p.tenants, queue)
		} else {
			delete(p.byTenant, queue.id)
		}
		if !p.open.Load() {
			p.credit.Add(int64(-w.grant))
		}
		close(w.granted)
	}
	p.queued.Store(len(p.tenants) > 0)
}
