package rpc_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/rpc"
)

func TestUnknownOrderIsRefused(t *testing.T) {
	if _, err := rpc.Open(t.Context(), rpc.Sources{Order: "FIFO"}); err == nil || !strings.Contains(err.Error(), rpc.OnResponse) {
		t.Errorf("Open() = %v; want the valid orders named", err)
	}
}

func TestLightweightCallWaitsForNoWriteAndIsAudited(t *testing.T) {
	p := newPlant(t, "")
	resume, w := p.stall(), p.listen()
	ended := p.call(t.Context(), rpc.Request{Method: "read", Params: json.RawMessage(`{ "b": 9007199254740993, "a": 1.0 }`)})
	d := w.want("read")
	if d.RequestID != 1 || d.DeviceName != "valve-03" || string(d.Params) != `{"b":9007199254740993,"a":1.0}` {
		t.Errorf("the device got %+v", d.RPC)
	}
	p.reply(d.RPC, `{"open":true}`)
	p.reply(d.RPC, `"again"`)
	if got := receive(t, ended); got != (outcome{reply: `{"open":true}`}) {
		t.Errorf("two-way: %+v", got)
	}
	if got := receive(t, p.call(t.Context(), rpc.Request{Method: "shut", OneWay: true})); got != (outcome{}) {
		t.Errorf("one-way, without an acknowledgement: %+v", got)
	}
	if got := receive(t, p.call(t.Context(), rpc.Request{Method: "late", ExpirationTime: new(int64(1))})); !errors.Is(got.err, rpc.ErrNeverSent) {
		t.Errorf("expired already: %+v", got)
	}
	resume()
	p.stop()
	var entries []string
	p.disk.Read(t.Context()).Raw("SELECT action_status || ' ' || action_data FROM audit_log WHERE action_type = 'RPC_CALL' ORDER BY id").Scan(&entries)
	want := []string{
		`SUCCESS {"method":"read","oneWay":false,"params":"{\"b\":9007199254740993,\"a\":1.0}"}`,
		`SUCCESS {"method":"shut","oneWay":true,"params":"null"}`,
		`FAILURE {"method":"late","oneWay":false,"params":"null"}`,
	}
	if !slices.Equal(entries, want) || len(p.events("RPC%")) > 0 {
		t.Errorf("audited %q; want %q, and no event", entries, want)
	}
}

func TestLightweightCallEnds(t *testing.T) {
	p := newPlant(t, "")
	wantEnd := func(ended <-chan outcome, want error) {
		t.Helper()
		if got := receive(t, ended); !errors.Is(got.err, want) {
			t.Errorf("the call ended in %v; want %v", got.err, want)
		}
	}
	wantEnd(p.call(t.Context(), rpc.Request{Method: "unheard", ExpirationTime: in(30 * time.Millisecond)}), rpc.ErrNeverSent)
	impatient, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	wantEnd(p.call(impatient, rpc.Request{Method: "withdrawn"}), context.DeadlineExceeded)

	ended := p.call(t.Context(), rpc.Request{Method: "garbled"})
	p.eventually("the call to wait", func() bool { return !p.Calls.Idle() })
	w := p.listen()
	p.reply(w.want("garbled").RPC, "OK")
	wantEnd(ended, rpc.ErrBadReply)

	ended = p.call(t.Context(), rpc.Request{Method: "dump"})
	if err := p.Calls.Reply(t.Context(), p.valve, w.want("dump").RequestID, make([]byte, 1<<20+1)); !errors.Is(err, model.ErrInvalid) {
		t.Errorf("Reply() = %v for too large a reply", err)
	}
	wantEnd(ended, rpc.ErrBadReply)

	ended = p.call(t.Context(), rpc.Request{Method: "cut short"})
	w.want("cut short")
	p.stop()
	wantEnd(ended, db.ErrUnavailable)
}

func TestReplyBeforeAcknowledgement(t *testing.T) {
	for _, order := range []string{rpc.Burst, rpc.OnAck, rpc.OnResponse} {
		t.Run(order, func(t *testing.T) {
			p := newPlant(t, order)
			first, second, third := p.persist(rpc.Request{Method: "first"}), p.persist(rpc.Request{Method: "second"}), p.persist(rpc.Request{Method: "third"})
			w := p.listen()
			early := w.want("first")
			p.await(first, rpc.Sent)
			p.reply(early.RPC, "1")
			if got := p.get(first); got.Status != rpc.Successful || got.Response != "1" {
				t.Errorf("once Reply has returned, the call is %+v", got)
			}
			early.ack <- nil
			for _, id := range []uuid.UUID{second, third} {
				d := w.want(p.get(id).Method)
				d.ack <- nil
				p.await(id, rpc.Delivered)
				p.reply(d.RPC, "plain text")
				p.wantHistory(id, "QUEUED SENT DELIVERED SUCCESSFUL")
			}
			p.wantHistory(first, "QUEUED SENT SUCCESSFUL")
			if got := p.get(third).Response; got != `{"error":"plain text"}` {
				t.Errorf("a reply that is not JSON is kept as %s", got)
			}
		})
	}
}

func TestOrdersHoldBackTheNextCall(t *testing.T) {
	for order, stepsBeforeNext := range map[string]int{rpc.Burst: 0, rpc.OnAck: 1, rpc.OnResponse: 2} {
		t.Run(order, func(t *testing.T) {
			p := newPlant(t, order)
			w := p.listen()
			p.persist(rpc.Request{Method: "first"})
			p.persist(rpc.Request{Method: "second"})
			d := w.want("first")
			for _, step := range []func(){func() { d.ack <- nil }, func() { p.reply(d.RPC, "1") }}[:stepsBeforeNext] {
				quiet(t, w.arrived)
				step()
			}
			w.want("second")
		})
	}
}

func TestUnansweredCallHoldsUpTheNextOnlyForAWhile(t *testing.T) {
	p := newPlant(t, rpc.OnResponse)
	p.Calls.Shorten(50 * time.Millisecond)
	first, second := p.persist(rpc.Request{Method: "first"}), p.persist(rpc.Request{Method: "second"})
	p.Calls.Listen(p.valve, listenerFunc(func(model.RPC) error { return nil }))
	p.await(second, rpc.Delivered)
	p.reply(model.RPC{DeviceID: p.valve, RequestID: 1}, "1")
	p.wantHistory(first, "QUEUED DELIVERED SUCCESSFUL")
}

func TestRetriesKeepTheIDAndRunOut(t *testing.T) {
	p := newPlant(t, "")
	p.Calls.Shorten(50 * time.Millisecond)
	w := p.listen()
	id := p.persist(rpc.Request{Method: "shut", Retries: new(1)})
	p.wantHistory(id, "QUEUED SENT TIMEOUT SENT FAILED")
	if first, again := w.want("shut"), w.want("shut"); first.RequestID != again.RequestID || !strings.HasPrefix(p.get(id).Response, `{"error":"attempt 2`) {
		t.Errorf("request ids %d and %d, and %+v", first.RequestID, again.RequestID, p.get(id))
	}
	p.Calls.Listen(p.valve, listenerFunc(func(model.RPC) error { return model.Invalidf("too large") }))
	p.wantHistory(p.persist(rpc.Request{Method: "refused"}), "QUEUED FAILED")
}

func TestNewListenerGetsLostCallsFirstAndDeliveredOnesNever(t *testing.T) {
	p := newPlant(t, "")
	old := p.listen()
	delivered := p.persist(rpc.Request{Method: "delivered"})
	p.persist(rpc.Request{Method: "lost"})
	old.want("delivered").ack <- nil
	p.await(delivered, rpc.Delivered)
	lost, w := old.want("lost"), p.listen()
	p.persist(rpc.Request{Method: "later"})
	lost.ack <- errReset
	w.want("lost")
	w.want("later")
}

func TestListenerThatIsNotReadyIsAskedAgain(t *testing.T) {
	p := newPlant(t, "")
	id, answers := p.persist(rpc.Request{Method: "shut", OneWay: true, Retries: new(0)}), make(chan error, 2)
	answers <- model.ErrNotListening
	answers <- nil
	p.Calls.Listen(p.valve, listenerFunc(func(model.RPC) error { return <-answers }))
	p.wantHistory(id, "QUEUED DELIVERED")
}

func TestPollTakesEachCallOnce(t *testing.T) {
	p := newPlant(t, "")
	ids := []uuid.UUID{p.persist(rpc.Request{Method: "0"}), p.persist(rpc.Request{Method: "1", OneWay: true})}
	for i, id := range ids {
		if call := must(p.Calls.Poll(t.Context(), p.valve)); call.Method != fmt.Sprint(i) || call.RequestID != int32(i+1) {
			t.Errorf("poll %d got %+v", i, call)
		}
		p.wantHistory(id, "QUEUED DELIVERED")
	}
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if call, err := p.Calls.Poll(brief, p.valve); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Poll() = %+v, %v with nothing left to send", call, err)
	}
}

func TestCommandsTryTheDeviceThenItsGateway(t *testing.T) {
	p := newPlant(t, "")
	gateway := uuid.New()
	var route []string
	deaf := func(name string) listenerFunc {
		return func(call model.RPC) error {
			route = append(route, fmt.Sprintf("%s:%t", name, call.Gateway == gateway))
			return model.ErrNotListening
		}
	}
	cancels := []func(){
		p.Calls.Listen(p.valve, deaf("older")), p.Calls.Listen(p.valve, deaf("gone")), p.Calls.Listen(p.valve, deaf("newer")),
		p.Calls.ListenAsGateway(gateway, deaf("gateway")),
	}
	cancels[1]()
	err := p.Calls.SendRPC(t.Context(), model.RPC{DeviceID: p.valve, Gateway: gateway, Method: "shut"})
	if want := []string{"newer:false", "older:false", "gateway:true"}; !errors.Is(err, model.ErrNotListening) || !slices.Equal(route, want) {
		t.Errorf("SendRPC() = %v by way of %v; want %v", err, route, want)
	}
	for _, cancel := range cancels {
		cancel()
	}
	if !p.Calls.Idle() {
		t.Error("listeners are left")
	}
}

func TestPendingCallsAreLimited(t *testing.T) {
	p := newPlant(t, "")
	notify := func(device uuid.UUID, count int, params json.RawMessage) {
		p.write(db.Together(slices.Repeat([]db.Change{func(tx *db.Tx) error {
			return p.Calls.Notify(tx, p.Entities.Directory.Device(device), "note", params, time.Hour)
		}}, count)))
	}
	wantRefusal := func(reason string) {
		t.Helper()
		for _, persistent := range []bool{false, true} {
			got := receive(t, p.call(t.Context(), rpc.Request{Method: "more", Persistent: persistent}))
			if !errors.Is(got.err, entity.ErrTooManyRequests) || !strings.Contains(got.err.Error(), reason) {
				t.Errorf("the call ended in %v; want a refusal for %s", got.err, reason)
			}
		}
	}
	notify(p.valve, 1000, nil)
	wantRefusal("the device")
	full := p.valve
	p.valve = p.addDevice("valve-04")
	notify(full, 512, json.RawMessage(strings.Repeat("1", 64<<10)))
	wantRefusal("a tenant")
	if err := p.Entities.Devices.Delete(t.Context(), p.admin, full); err != nil {
		t.Fatal(err)
	}
	p.persist(rpc.Request{Method: "room again"})
}

func TestDeletedCallIsNotSent(t *testing.T) {
	p := newPlant(t, "")
	id := p.persist(rpc.Request{Method: "deleted"})
	p.persist(rpc.Request{Method: "kept"})
	if err := p.Calls.Delete(t.Context(), p.admin, id); err != nil {
		t.Fatal(err)
	}
	p.listen().want("kept")
	p.wantHistory(id, "QUEUED DELETED")
}

func TestCallsGoWithTheirDevice(t *testing.T) {
	p := newPlant(t, "")
	device := p.Entities.Directory.Device(p.valve)
	w := p.listen()
	id, ended := p.persist(rpc.Request{Method: "stored"}), p.call(t.Context(), rpc.Request{Method: "waiting"})
	w.want("stored")
	w.want("waiting")
	p.write(func(tx *db.Tx) error {
		return errors.Join(p.Entities.Devices.DeleteIn(tx, p.admin, p.valve), p.Calls.Notify(tx, device, "too late", nil, time.Hour))
	})
	if got := receive(t, ended); !errors.Is(got.err, model.ErrNotFound) || !p.Calls.Idle() {
		t.Errorf("the call ended in %v; idle: %t", got.err, p.Calls.Idle())
	}
	p.stop()
	var rows int
	p.disk.Read(t.Context()).Raw("SELECT (SELECT COUNT(*) FROM rpc) + (SELECT COUNT(*) FROM rpc_counter)").Scan(&rows)
	if _, err := p.Calls.Get(t.Context(), p.admin, id); !errors.Is(err, model.ErrNotFound) || rows != 0 {
		t.Errorf("Get() = %v, and %d rows are left", err, rows)
	}
}

func TestMovedDeviceLosesItsListeners(t *testing.T) {
	p := newPlant(t, "")
	polled := make(chan error, 1)
	go func() { _, err := p.Calls.Poll(t.Context(), p.valve); polled <- err }()
	p.eventually("the poll", func() bool { return !p.Calls.Idle() })
	old, other := p.listen(), must(p.Entities.CreateTenant(t.Context(), "Brewery"))
	must(p.Entities.MoveDevice(t.Context(), p.admin, p.valve, other))
	if err := receive(t, polled); !errors.Is(err, model.ErrForbidden) {
		t.Errorf("Poll() = %v", err)
	}
	p.admin = auth.Internal(other)
	p.persist(rpc.Request{Method: "secret"})
	quiet(t, old.arrived)
}

func TestOnlyThoseWhoMayWriteReachCalls(t *testing.T) {
	p := newPlant(t, "")
	customer := must(p.Entities.Customers.Save(t.Context(), p.admin, entity.Customer{Title: "Farm"})).ID
	must(p.Entities.Devices.Assign(t.Context(), p.admin, p.valve, entity.ToCustomer(customer)))
	id := p.persist(rpc.Request{Method: "shut"})
	owner := auth.Caller{TenantID: p.admin.TenantID, CustomerID: customer, Authority: auth.CustomerUser}
	visitor, neighbour := owner, owner
	visitor.Public, neighbour.CustomerID = true, uuid.New()
	for caller, want := range map[auth.Caller]error{owner: nil, visitor: auth.ErrDenied, neighbour: auth.ErrDenied} {
		_, called := p.Calls.Call(t.Context(), caller, p.valve, rpc.Request{Method: "open", Persistent: true})
		_, read := p.Calls.Get(t.Context(), caller, id)
		_, listed := p.Calls.List(t.Context(), caller, p.valve, "", db.PageLink{PageSize: 1})
		deleted := p.Calls.Delete(t.Context(), caller, id)
		if !errors.Is(called, want) || !errors.Is(read, want) || !errors.Is(listed, want) || !errors.Is(deleted, auth.ErrDenied) {
			t.Errorf("%+v: call %v, read %v, list %v, delete %v", caller, called, read, listed, deleted)
		}
	}
}
