package rpc_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/outbox"
	"github.com/millrace/millrace/internal/rpc"
)

func TestCallsForAnAbsentDeviceOutlastARestart(t *testing.T) {
	p := newPlant(t, "")
	brief, lasting := p.persist(rpc.Request{Method: "brief"}), p.persist(rpc.Request{Method: "lasting"})
	p.write(func(tx *db.Tx) error {
		return tx.Exec("UPDATE rpc SET expiration_time = ? WHERE id = ?", *in(100 * time.Millisecond), brief).Error
	})
	p.crash()
	p.wantHistory(brief, "QUEUED EXPIRED")
	p.wantHistory(lasting, "QUEUED")
	d := p.listen().want("lasting")
	d.ack <- nil
	p.await(lasting, rpc.Delivered)
	p.reply(d.RPC, "true")
	p.wantHistory(lasting, "QUEUED SENT DELIVERED SUCCESSFUL")
}

func TestEveryPendingStatusResumesOrExpires(t *testing.T) {
	p := newPlant(t, "")
	w, ids, calls := p.listen(), map[string]uuid.UUID{}, map[string]delivery{}
	for _, method := range []string{"delivered", "overdue", "sent", "spent", "timeout"} {
		request := rpc.Request{Method: method}
		if method == "spent" {
			request.Retries = new(0)
		}
		ids[method] = p.persist(request)
		calls[method] = w.want(method)
		p.await(ids[method], rpc.Sent)
	}
	w.cancel()
	calls["delivered"].ack <- nil
	calls["overdue"].ack <- nil
	calls["timeout"].ack <- errReset
	p.await(ids["delivered"], rpc.Delivered)
	p.await(ids["overdue"], rpc.Delivered)
	p.await(ids["timeout"], rpc.Timeout)
	p.write(func(tx *db.Tx) error {
		return tx.Exec("UPDATE rpc SET expiration_time = 1 WHERE method = 'overdue'").Error
	})
	p.crash()

	w = p.listen()
	for _, method := range []string{"sent", "timeout"} {
		if d := w.want(method); d.RequestID != calls[method].RequestID {
			t.Errorf("%s came again as request %d, and was %d", method, d.RequestID, calls[method].RequestID)
		}
		p.wantHistory(ids[method], "QUEUED SENT TIMEOUT SENT")
	}
	p.reply(calls["delivered"].RPC, "1")
	p.reply(calls["overdue"].RPC, "1")
	p.wantHistory(ids["delivered"], "QUEUED SENT DELIVERED SUCCESSFUL")
	p.wantHistory(ids["overdue"], "QUEUED SENT DELIVERED EXPIRED")
	p.wantHistory(ids["spent"], "QUEUED SENT FAILED")
}

func TestRepeatedReplyWaitsForTheDiskToo(t *testing.T) {
	p := newPlant(t, "")
	id := p.persist(rpc.Request{Method: "read"})
	d, resume := p.listen().want("read"), p.stall()
	for range 2 {
		brief, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		if err := p.Calls.Reply(brief, p.valve, d.RequestID, []byte("1")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Reply() = %v while nothing can be stored", err)
		}
		cancel()
	}
	resume()
	p.reply(d.RPC, "2")
	if got := p.get(id); got.Status != rpc.Successful || got.Response != "1" {
		t.Errorf("stored %+v; want the first reply", got)
	}
}

func TestRequestIDsNeverRepeat(t *testing.T) {
	p := newPlant(t, "")
	var ids []int32
	light := func(count int) {
		arrived := make(chan int32, 1)
		defer p.Calls.Listen(p.valve, listenerFunc(func(call model.RPC) error { arrived <- call.RequestID; return nil }))()
		for range count {
			must(p.Calls.Call(t.Context(), p.admin, p.valve, rpc.Request{Method: "blink", OneWay: true}))
			ids = append(ids, <-arrived)
		}
	}
	command := func() {
		commands, trace := must(outbox.Open(t.Context(), p.disk, nil, nil)), uuid.NewString()
		commands.CountWith("rpc", p.Calls.NextRequestID)
		p.write(func(tx *db.Tx) error {
			return commands.Add(tx, []outbox.Command{{Kind: "rpc", DeviceID: p.valve, TraceID: trace, Body: json.RawMessage("{}")}})
		})
		ids = append(ids, must(commands.ByTrace(t.Context(), trace))[0].RequestID)
	}
	light(1)
	command()
	light(1)
	p.restart()
	command()
	light(1)
	if want := []int32{1, 2, 3, 4, 5}; !slices.Equal(ids, want) {
		t.Errorf("request ids %v across an orderly restart; want %v", ids, want)
	}
	for range 2 { // nothing of these calls reaches the disk
		p.restart()
		p.disk.gone.Store(true)
		light(3)
	}
	p.restart()
	light(2500)
	p.crash()
	command()
	if !slices.IsSorted(ids) || len(slices.Compact(slices.Clone(ids))) != len(ids) {
		t.Errorf("request ids do not rise: %v", ids)
	}

	p.stop()
	p.write(func(tx *db.Tx) error {
		return tx.Exec("UPDATE rpc_counter SET position = ? - (SELECT margin FROM rpc_margin)", math.MaxInt32-1).Error
	})
	p.start()
	ids = nil
	if light(2); !slices.Equal(ids, []int32{math.MaxInt32, 1}) {
		t.Errorf("request ids wrap as %v", ids)
	}
}

func TestOldFinishedCallsArePruned(t *testing.T) {
	p := newPlant(t, "")
	old, recent, pending := p.persist(rpc.Request{Method: "old"}), p.persist(rpc.Request{Method: "recent"}), p.persist(rpc.Request{Method: "pending"})
	p.reply(model.RPC{DeviceID: p.valve, RequestID: 1}, "1")
	p.reply(model.RPC{DeviceID: p.valve, RequestID: 2}, "1")
	p.write(func(tx *db.Tx) error {
		return tx.Exec("UPDATE rpc SET created_time = ? WHERE id <> ?", *in(-49 * time.Hour), recent).Error
	})
	system := auth.Internal(uuid.Nil)
	profile := must(p.Entities.TenantProfiles.Default(t.Context(), system))
	profile.ProfileData.Configuration = json.RawMessage(`{"rpcTtlDays":2}`)
	must(p.Entities.TenantProfiles.Save(t.Context(), system, profile))
	p.restart()
	p.eventually("pruning", func() bool {
		_, err := p.Calls.Get(t.Context(), p.admin, old)
		return errors.Is(err, model.ErrNotFound)
	})
	p.await(recent, rpc.Successful)
	p.await(pending, rpc.Queued)
}
