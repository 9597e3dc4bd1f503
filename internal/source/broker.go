package source

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/ingress"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 5 * time.Second
)

// senderSpace turns a broker's name into the sender of its reports. Stored reports and commands hold the result.
var senderSpace = uuid.MustParse("6f1d0c52-8b0e-4a57-9d3c-2e7a41b9c0f4")

// broker is one outside broker, across its connections.
type broker struct {
	*plan
	services Services
	id       uuid.UUID
	relay    *ingress.Relay
	memory   *memory
	replies  replies
	log      *slog.Logger

	status atomic.Pointer[Status]
	// live is the session from its SUBACK until it ends.
	live atomic.Pointer[session]
}

func newBroker(p *plan, services Services) *broker {
	b := &broker{plan: p, services: services, id: uuid.NewSHA1(senderSpace, []byte(p.Name)), log: slog.With("broker", p.Name)}
	b.relay = services.Intake.Relay(b.id)
	b.memory = newMemory(p.Name, services.DB, b.relay)
	b.status.Store(&Status{Name: p.Name})
	return b
}

func (b *broker) run(ctx context.Context) {
	if b.retry(ctx, b.prepare); ctx.Err() != nil {
		return
	}
	var saving sync.WaitGroup
	connecting, stopSaving := context.WithCancel(context.WithoutCancel(ctx))
	saving.Go(func() { b.memory.keepSaved(connecting, b.log) })
	b.retry(ctx, b.serve)
	b.status.Store(&Status{Name: b.Name})
	stopSaving()
	saving.Wait()
}

// retry calls attempt until it succeeds or ctx ends.
func (b *broker) retry(ctx context.Context, attempt func(context.Context) error) {
	var logged time.Time
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		began := time.Now()
		err := attempt(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		away := &Status{Name: b.Name, Error: fmt.Sprintf("MQTT broker at %s: %v", b.address, err)}
		if b.status.Swap(away).Connected || time.Since(logged) > time.Minute {
			b.log.Warn("a broker is away; trying again", "error", away.Error)
			logged = time.Now()
		}
		// A connection that is dropped at once, as when two clients share an id, counts as a failure.
		if time.Since(began) > maxBackoff {
			backoff = firstBackoff
		}
		select {
		case <-time.After(backoff/2 + rand.N(backoff/2)):
		case <-ctx.Done():
			return
		}
	}
}

// prepare reads what is needed from SQL, so that connecting works while that is down.
func (b *broker) prepare(ctx context.Context) (err error) {
	for i := range b.routes {
		r := &b.routes[i]
		if r.tenantID, err = b.services.Entities.FindTenant(ctx, r.Tenant); err != nil {
			return fmt.Errorf("subscription %q: %w", r.Topic, err)
		}
	}
	return b.memory.load(ctx)
}

// serve holds one connection, and always ends with an error.
func (b *broker) serve(ctx context.Context) error {
	c, err := dial(ctx, b.plan, persistent)
	if err != nil {
		return err
	}
	defer b.live.Store(nil)
	return newSession(b, c).run(ctx)
}

// envelopeOf fills in what the subscription of envelope.Topic says, if there is one.
func (b *broker) envelopeOf(envelope *ingress.Envelope) bool {
	for i := range b.routes {
		if r := &b.routes[i]; r.matches(envelope.Topic) {
			envelope.Tenant, envelope.Profile = r.tenantID, r.Profile
			envelope.Code, envelope.CodeInTopic = r.value(envelope.Topic, deviceName)
			return true
		}
	}
	return false
}
