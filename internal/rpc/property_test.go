package rpc_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/rpc"
)

// lawful is the state machine, by whether a call is one-way.
var lawful = map[bool]*regexp.Regexp{
	true:  regexp.MustCompile(`^QUEUED( SENT TIMEOUT){0,2}( SENT)? (DELIVERED|SUCCESSFUL|EXPIRED|FAILED)$`),
	false: regexp.MustCompile(`^QUEUED( SENT TIMEOUT){0,2}( SENT)?( FAILED|( DELIVERED)? (SUCCESSFUL|EXPIRED))$`),
}

// walk does random things to a device's calls, and notes what reaches the device.
type walk struct {
	*plant
	random *rand.Rand
	wire   *wire
	made   []uuid.UUID
	// seen has every arrival, and unacked those that may still be acknowledged.
	seen    []model.RPC
	unacked []delivery
}

func (w *walk) collect() {
	for len(w.wire.arrived) > 0 {
		d := <-w.wire.arrived
		w.seen, w.unacked = append(w.seen, d.RPC), append(w.unacked, d)
	}
}

func (w *walk) acknowledge(err error) {
	if len(w.unacked) > 0 {
		i := w.random.IntN(len(w.unacked))
		w.unacked[i].ack <- err
		w.unacked = slices.Delete(w.unacked, i, i+1)
	}
}

func (w *walk) relisten() {
	w.wire.cancel()
	w.wire.cancel = w.Calls.Listen(w.valve, w.wire)
}

func (w *walk) step() {
	w.collect()
	switch dice := w.random.IntN(40); {
	case dice < 10:
		request := rpc.Request{Method: "step", OneWay: dice%2 == 0, Retries: new(w.random.IntN(3))}
		if dice < 3 {
			request.ExpirationTime = in(300 * time.Millisecond)
		}
		request.Persistent, request.Timeout = true, new(int64(600_000))
		if result, err := w.Calls.Call(w.t.Context(), w.admin, w.valve, request); err == nil { // or it expired on the way
			w.made = append(w.made, result.ID)
		}
	case dice < 20:
		w.acknowledge(nil)
	case dice < 25:
		w.acknowledge(errReset)
	case dice < 32 && len(w.seen) > 0:
		w.reply(w.seen[len(w.seen)-1-w.random.IntN(min(len(w.seen), 4))], "1")
	case dice < 37:
		w.relisten()
	case dice < 39:
		w.wire.cancel()
	default:
		w.restart()
		w.relisten()
	}
}

// finish is a device that answers all.
func (w *walk) finish() {
	w.eventually("all calls to end", func() bool {
		w.relisten()
		for w.collect(); len(w.unacked) > 0; {
			w.acknowledge(nil)
		}
		for _, call := range w.seen {
			w.reply(call, "1")
		}
		return !slices.ContainsFunc(w.made, func(id uuid.UUID) bool { return !w.get(id).Finished })
	})
}

func TestRandomWalksKeepToTheStateMachine(t *testing.T) {
	for seed, order := range slices.Repeat([]string{rpc.Burst, rpc.OnAck, rpc.OnResponse}, 2) {
		t.Run(fmt.Sprint(seed, order), func(t *testing.T) {
			w := &walk{plant: newPlant(t, order), random: rand.New(rand.NewPCG(uint64(seed), 0))}
			w.wire = w.listen()
			for range 200 {
				w.step()
			}
			w.finish()

			arrivals, newest := map[int32]int{}, int32(0)
			for _, call := range w.seen {
				if arrivals[call.RequestID]++; arrivals[call.RequestID] == 1 && call.RequestID < newest {
					t.Errorf("request %d first came after %d", call.RequestID, newest)
				}
				newest = max(newest, call.RequestID)
			}
			histories := w.histories()
			for _, id := range w.made {
				record, history := w.get(id), strings.Join(histories[id], " ")
				if !lawful[record.OneWay].MatchString(history) || !strings.HasSuffix(history, string(record.Status)) || strings.Count(history, "TIMEOUT") > record.Retries {
					t.Errorf("%+v went through %s", record, history)
				}
			}
		})
	}
}
