package outbox_test

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/outbox"
)

const wire outbox.Kind = "wire"

var kiln, belt = uuid.New(), uuid.New()

// plant is an outbox on a real database, and the far end of its commands.
type plant struct {
	db.DB
	*outbox.Outbox
	t    testing.TB
	stop func()

	held    atomic.Bool
	sqlDown atomic.Bool
	writes  atomic.Int64
	calls   atomic.Int64

	mu      sync.Mutex
	answer  func(ctx context.Context, command *outbox.Command) error
	arrived []arrival
}

type arrival struct {
	outbox.Command
	at time.Time
}

func newPlant(t testing.TB) *plant {
	p := &plant{DB: dbtest.Open(t), t: t}
	p.start()
	t.Cleanup(func() { p.stop() })
	return p
}

func (p *plant) start() {
	var err error
	if p.Outbox, err = outbox.Open(p.t.Context(), p, map[outbox.Kind]outbox.Sender{wire: p}, p.held.Load); err != nil {
		p.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(p.t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = p.Run(ctx) })
	p.stop = func() { cancel(); running.Wait() }
}

// WriteBehind is how the outbox records progress.
func (p *plant) WriteBehind(ctx context.Context, change db.Change) error {
	p.writes.Add(1)
	if p.sqlDown.Load() {
		return context.DeadlineExceeded
	}
	return p.DB.WriteBehind(ctx, change)
}

func (p *plant) Send(ctx context.Context, command *outbox.Command) error {
	now := time.Now()
	p.mu.Lock()
	answer := p.answer
	p.mu.Unlock()
	p.calls.Add(1)
	if answer != nil {
		if err := answer(ctx, command); err != nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.arrived = append(p.arrived, arrival{*command, now})
	return nil
}

func (p *plant) answerWith(answer func(ctx context.Context, command *outbox.Command) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answer = answer
}

func (p *plant) failWith(err error) {
	p.answerWith(func(context.Context, *outbox.Command) error { return err })
}

// command makes one for the target "siren", with a trace of its own.
func command(device uuid.UUID, text string, changes ...func(*outbox.Command)) outbox.Command {
	now := time.Now()
	body, _ := json.Marshal(text)
	c := outbox.Command{
		DeviceID: device, TraceID: uuid.NewString(), Name: text, Kind: wire, Target: "siren", Body: body,
		CreatedTime: now.UnixMilli(), ExpirationTime: now.Add(time.Minute).UnixMilli(),
	}
	for _, change := range changes {
		change(&c)
	}
	return c
}

func unsafe(c *outbox.Command) { c.UnsafeToRepeat = true }

func to(target string) func(*outbox.Command) { return func(c *outbox.Command) { c.Target = target } }

func paced(pace time.Duration) func(*outbox.Command) {
	return func(c *outbox.Command) { c.Pace = pace }
}

func living(lifetime time.Duration) func(*outbox.Command) {
	return func(c *outbox.Command) { c.ExpirationTime = c.CreatedTime + lifetime.Milliseconds() }
}

func (p *plant) add(commands ...outbox.Command) {
	p.t.Helper()
	if err := p.Write(p.t.Context(), func(tx *db.Tx) error { return p.Add(tx, commands) }); err != nil {
		p.t.Fatal(err)
	}
}

func (p *plant) eventually(what string, holds func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (p *plant) awaitCalls(count int64) {
	p.t.Helper()
	p.eventually("calls of the sender", func() bool { return p.calls.Load() >= count })
}

// await gives the last stored command of c's trace once it is in the state.
func (p *plant) await(c outbox.Command, state outbox.State) (stored outbox.Command) {
	p.t.Helper()
	p.eventually(c.Name+" to be "+string(state), func() bool {
		commands, err := p.ByTrace(p.t.Context(), c.TraceID)
		if err != nil {
			p.t.Fatal(err)
		}
		stored = commands[len(commands)-1]
		return stored.State == state
	})
	return stored
}

func (p *plant) wantArrived(want ...string) []arrival {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	var got []string
	for _, a := range p.arrived {
		got = append(got, a.Name)
	}
	if !slices.Equal(got, want) {
		p.t.Fatalf("arrived %q; want %q", got, want)
	}
	return slices.Clone(p.arrived)
}
