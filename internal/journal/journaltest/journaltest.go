// Package journaltest is the contract that every journal.Journal passes.
package journaltest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/report"
)

// Opener opens the same journal each time, with a clock.
type Opener func(now func() time.Time) journal.Journal

// Run tests the contract. Each call of create gives the Opener of a new, empty journal.
func Run(t *testing.T, create func(*testing.T) Opener) {
	for name, test := range map[string]func(*testing.T, Opener){
		"reports come back exactly":            reportsComeBackExactly,
		"arrivals rise when the clock is back": arrivalsRise,
		"each sender keeps its order":          sendersKeepTheirOrder,
	} {
		t.Run(name, func(t *testing.T) { test(t, create(t)) })
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func appendAll(t *testing.T, j journal.Journal, raws []report.Raw) {
	t.Helper()
	var commit *journal.Commit
	for i := range raws {
		var err error
		commit, err = j.Append(&raws[i])
		check(t, err)
	}
	check(t, commit.Err())
}

func readAll(t *testing.T, j journal.Journal, lane int) (raws []report.Raw) {
	t.Helper()
	first, head := j.Bounds(lane)
	for raw, err := range journal.Scan(j, lane, first, head) {
		check(t, err)
		raws = append(raws, raw)
	}
	return raws
}

func randomReports(random *rand.Rand, lane, count int) []report.Raw {
	id := func() uuid.UUID { return uuid.UUID{3: byte(random.IntN(3))} }
	text := func(most int) string { return strings.Repeat("\xff\x00é", random.IntN(most)) }
	raws := make([]report.Raw, count)
	for i := range raws {
		raws[i] = report.Raw{
			Trace: report.TraceID{Lane: uint16(lane)}, Tenant: id(), Sender: id(), Device: id(), Gateway: random.IntN(2) == 0,
			Profile: text(2), CodeInTopic: random.IntN(2) == 0,
			Code: text(3), Topic: text(2), Refusal: text(2), Payload: text(1 + random.IntN(2000)),
		}
	}
	return raws
}

func reportsComeBackExactly(t *testing.T, open Opener) {
	random, j := rand.New(rand.NewPCG(1, 2)), open(time.Now)
	const lane = 1
	var want []report.Raw
	var first int
	for round := range 8 {
		added := randomReports(random, lane, 1+random.IntN(1500))
		appendAll(t, j, added)
		want = append(want, added...)
		if round%3 == 1 {
			first += random.IntN(len(want) - first)
			check(t, j.Trim(lane, int64(first)))
		}
		if round%2 == 1 {
			check(t, j.Close())
			j = open(time.Now)
		}
		if got := readAll(t, j, lane); !slices.Equal(got, want[first:]) {
			t.Fatalf("round %d: read %d reports that are not the %d written", round, len(got), len(want)-first)
		}
		checkPosition(t, j, lane, first+random.IntN(len(want)-first), want)
	}
	if _, err := j.Read(nil, lane, int64(first-1), int64(first), 1); !errors.Is(err, journal.ErrTrimmed) {
		t.Errorf("reading what was trimmed: %v", err)
	}
	if others := readAll(t, j, 0); len(others) > 0 {
		t.Errorf("another lane has %d reports", len(others))
	}
	check(t, j.Close())
	if _, err := j.Append(&want[0]); !errors.Is(err, journal.ErrClosed) {
		t.Errorf("Append after Close: %v", err)
	}
}

func checkPosition(t *testing.T, j journal.Journal, lane, position int, want []report.Raw) {
	t.Helper()
	for offset := range 2 {
		if found, err := j.Seek(lane, want[position].Trace.Arrived+int64(offset)); err != nil || found != int64(position+offset) {
			t.Fatalf("Seek = %d, %v; want %d", found, err, position+offset)
		}
	}
	if got, err := j.Read(nil, lane, int64(position), int64(len(want)), 1); err != nil || got[0] != want[position] {
		t.Fatalf("Read at %d gives another report, or %v", position, err)
	}
}

func arrivalsRise(t *testing.T, open Opener) {
	now, free := time.Now(), int64(0)
	for round := range 3 {
		j := open(func() time.Time { return now.Add(-time.Duration(round) * time.Hour) })
		raws := randomReports(rand.New(rand.NewPCG(3, 4)), 0, 20)
		appendAll(t, j, raws)
		for _, raw := range raws {
			if raw.Trace.Arrived <= free || raw.Trace.Arrived%1000 != 0 {
				t.Fatalf("round %d: arrival %d is not a whole microsecond after %d", round, raw.Trace.Arrived, free)
			}
			free = raw.Trace.Arrived + int64(len(raw.Payload))
		}
		// Even an empty lane remembers.
		check(t, j.Trim(0, int64(round*2*len(raws))))
		check(t, j.Close())
	}
}

func sendersKeepTheirOrder(t *testing.T, open Opener) {
	j := open(time.Now)
	const senders, each = 8, 100
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for n := range each {
				commit, err := j.Append(&report.Raw{Code: fmt.Sprint(sender), Payload: fmt.Sprint(n)})
				if err != nil || n%10 == 9 && commit.Err() != nil {
					t.Errorf("sender %d, report %d was not taken: %v", sender, n, err)
				}
			}
		})
	}
	sending.Wait()
	<-j.Grown(0)
	raws, next := readAll(t, j, 0), map[string]int{}
	for _, raw := range raws {
		if raw.Payload != fmt.Sprint(next[raw.Code]) {
			t.Fatalf("sender %s: report %s stands where %d should", raw.Code, raw.Payload, next[raw.Code])
		}
		next[raw.Code]++
	}
	if len(raws) != senders*each {
		t.Errorf("%d reports; want %d", len(raws), senders*each)
	}
	check(t, j.Close())
}
