package rpc_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/platform"
	"github.com/millrace/millrace/internal/platform/platformtest"
	"github.com/millrace/millrace/internal/rpc"
)

const deadline = 20 * time.Second

var errReset = errors.New("connection reset")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// disk is the database as one run of the server sees it.
type disk struct {
	db.DB
	// stalled, while it is locked, holds up all writes.
	stalled sync.RWMutex
	// gone makes writes vanish, as they do for a process that has been killed.
	gone atomic.Bool
}

func (d *disk) Write(ctx context.Context, change db.Change) error {
	d.stalled.RLock()
	defer d.stalled.RUnlock()
	if d.gone.Load() {
		return nil
	}
	return d.DB.Write(ctx, change)
}

func (d *disk) WriteBehind(ctx context.Context, change db.Change) error { return d.Write(ctx, change) }

// plant is the real platform with one device.
type plant struct {
	*platform.Platform
	t          *testing.T
	foundation platform.Foundation
	disk       *disk
	stop       func()
	admin      auth.Caller
	valve      uuid.UUID
}

func newPlant(t *testing.T, order string) *plant {
	t.Parallel()
	p := &plant{t: t, foundation: platformtest.Foundation(t)}
	p.foundation.CallOrder = order
	p.start()
	t.Cleanup(func() { p.stop() })
	p.admin = auth.Internal(must(p.Entities.CreateTenant(t.Context(), "Waterworks")))
	p.valve = p.addDevice("valve-03")
	return p
}

func (p *plant) addDevice(name string) uuid.UUID {
	return must(p.Entities.Devices.Save(p.t.Context(), p.admin, entity.Device{Name: name, Type: "valves"})).ID
}

func (p *plant) start() {
	foundation := p.foundation
	p.disk = &disk{DB: foundation.DB}
	foundation.DB = p.disk
	opened := must(platform.Open(p.t.Context(), foundation))
	ctx, cancel := context.WithCancel(p.t.Context())
	var running sync.WaitGroup
	running.Go(func() { opened.Calls.Run(ctx) })
	p.Platform, p.stop = opened, func() { cancel(); running.Wait() }
}

func (p *plant) restart() { p.stop(); p.start() }

func (p *plant) crash() {
	p.disk.stalled.Lock()
	p.disk.gone.Store(true)
	p.disk.stalled.Unlock()
	p.restart()
}

// stall holds up all writes until resume is called.
func (p *plant) stall() (resume func()) {
	p.disk.stalled.Lock()
	resume = sync.OnceFunc(p.disk.stalled.Unlock)
	p.t.Cleanup(resume)
	return resume
}

func (p *plant) write(change db.Change) {
	p.t.Helper()
	if err := p.disk.Write(p.t.Context(), change); err != nil {
		p.t.Fatal(err)
	}
}

func in(wait time.Duration) *int64 { return new(time.Now().Add(wait).UnixMilli()) }

// persist makes a persistent call to the valve, which by default lasts as long as any test.
func (p *plant) persist(request rpc.Request) uuid.UUID {
	p.t.Helper()
	request.Persistent, request.Timeout = true, new(int64(600_000))
	result, err := p.Calls.Call(p.t.Context(), p.admin, p.valve, request)
	if err != nil {
		p.t.Fatal(err)
	}
	return result.ID
}

type outcome struct {
	reply string
	err   error
}

// call begins a lightweight call to the valve.
func (p *plant) call(ctx context.Context, request rpc.Request) <-chan outcome {
	ended, calls := make(chan outcome, 1), p.Calls
	go func() {
		result, err := calls.Call(ctx, p.admin, p.valve, request)
		ended <- outcome{string(result.Reply), err}
	}()
	return ended
}

func (p *plant) reply(to model.RPC, reply string) {
	p.t.Helper()
	if err := p.Calls.Reply(p.t.Context(), to.DeviceID, to.RequestID, []byte(reply)); err != nil {
		p.t.Fatal(err)
	}
}

func (p *plant) eventually(what string, holds func() bool) {
	p.t.Helper()
	for end := time.Now().Add(deadline); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			p.t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (p *plant) get(id uuid.UUID) rpc.Record { return must(p.Calls.Get(p.t.Context(), p.admin, id)) }

func (p *plant) await(id uuid.UUID, status rpc.Status) rpc.Record {
	p.t.Helper()
	p.eventually(string(status), func() bool { return p.get(id).Status == status })
	return p.get(id)
}

func (p *plant) events(pattern string) (events []event.Event) {
	if err := p.disk.Read(p.t.Context()).Where("type LIKE ?", pattern).Order("seq").Find(&events).Error; err != nil {
		p.t.Fatal(err)
	}
	return events
}

// histories has the statuses of each call, as its events tell them.
func (p *plant) histories() map[uuid.UUID][]string {
	histories := map[uuid.UUID][]string{}
	for _, e := range p.events("RPC%") {
		var data rpc.CallJSON
		if err := json.Unmarshal([]byte(e.Data), &data); err != nil || e.Type != "RPC_"+string(data.Status) {
			p.t.Fatalf("event %s has the data %s: %v", e.Type, e.Data, err)
		}
		histories[data.ID.ID] = append(histories[data.ID.ID], string(data.Status))
	}
	return histories
}

func (p *plant) wantHistory(id uuid.UUID, want string) {
	p.t.Helper()
	statuses := strings.Fields(want)
	p.eventually(want, func() bool { return len(p.histories()[id]) >= len(statuses) })
	if got := p.histories()[id]; !slices.Equal(got, statuses) {
		p.t.Errorf("the call went through %v; want %s", got, want)
	}
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(deadline):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

// wire is a connection at QoS 1, whose acknowledgements the test gives.
type wire struct {
	t       *testing.T
	arrived chan delivery
	cancel  func()
}

type delivery struct {
	model.RPC
	ack chan<- error
}

func newWire(t *testing.T) *wire { return &wire{t: t, arrived: make(chan delivery, 2000)} }

func (p *plant) listen() *wire {
	w := newWire(p.t)
	w.cancel = p.Calls.Listen(p.valve, w)
	return w
}

func (w *wire) Call(ctx context.Context, call model.RPC, written func()) error {
	ack := make(chan error, 1)
	d := delivery{call, ack}
	w.arrived <- d
	written()
	select {
	case err := <-ack:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *wire) want(method string) delivery {
	w.t.Helper()
	d := receive(w.t, w.arrived)
	if d.Method != method {
		w.t.Fatalf("the device got %s; want %s", d.Method, method)
	}
	return d
}

// quiet gives something that must not happen a moment in which to.
func quiet[T any](t *testing.T, from <-chan T) {
	t.Helper()
	select {
	case value := <-from:
		t.Fatalf("got %+v too early, or at all", value)
	case <-time.After(30 * time.Millisecond):
	}
}

// listenerFunc answers at once.
type listenerFunc func(model.RPC) error

func (f listenerFunc) Call(_ context.Context, call model.RPC, _ func()) error { return f(call) }
