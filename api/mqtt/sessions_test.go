package mqtt

import (
	"context"
	"errors"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/model"
)

// sessionMap stands in for the database on synctest's clock.
type sessionMap struct {
	mu     sync.Mutex
	stored map[sessionKey]sessionState
	writes int
	// failures is how many writes are still to fail.
	failures int
}

func (m *sessionMap) load(context.Context) (map[sessionKey]sessionState, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.stored), nil
}

func (m *sessionMap) save(_ context.Context, changes map[sessionKey]sessionState) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failures > 0 {
		m.failures--
		return errors.New("down")
	}
	m.writes++
	maps.Copy(m.stored, changes)
	maps.DeleteFunc(m.stored, func(_ sessionKey, state sessionState) bool { return state.lifetime == 0 })
	return nil
}

// wantStoredAfter is for synctest's clock.
func (f *fixture) wantStoredAfter(wait time.Duration, sessions, writes int) {
	f.t.Helper()
	time.Sleep(wait)
	m := f.sessions.(*sessionMap)
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.stored) != sessions || m.writes != writes {
		f.t.Errorf("%d sessions are stored after %d writes, want %d after %d", len(m.stored), m.writes, sessions, writes)
	}
}

func (f *fixture) resumes(version byte, token, id string, want bool) *client {
	f.t.Helper()
	c := f.login(version, token, clientID(id), resume)
	if c.connack.SessionPresent != want {
		f.t.Fatalf("session present of %s as %q is %t", token, id, !want)
	}
	return c
}

func (c *client) leave() {
	c.t.Helper()
	c.send(disconnect)
	c.expectClosed()
}

func TestSessionsSurviveARestart(t *testing.T) {
	for _, version := range []byte{v311, v5} {
		f := overTCP(t)
		restart := func() {
			f.server.Close()
			f = f.listen(t, &slowJournal{}, ingress.NewPacer())
		}
		c := f.resumes(version, "pump", "plc", false)
		c.subscribe(1, topicRPCRequest)
		c.subscribe(0, "v2/r/req/+")
		c.leave()
		f.resumes(version, "pump", "publisher", false).leave()
		f.resumes(version, "fan", "plc", false).leave()

		restart()
		f.resumes(version, "pump", "publisher", true).leave()
		f.resumes(version, "gateway", "plc", false).leave()
		wantResult(t, f.call(t.Context(), stopPump), model.ErrNotListening)
		c = f.resumes(version, "pump", "plc", true)
		wantResult(t, f.call(t.Context(), stopPump), nil)
		c.expect(publishPacket(version, 0, 0, "v2/r/req/42", stopRequest))
		c.leave()
		f.login(version, "pump", clientID("plc")).leave()
		f.resumes(version, "fan", "second", false).leave()
		must(0, f.Entities.Devices.Delete(t.Context(), f.admin, f.id("fan")))

		restart()
		if stored := must(f.sessions.load(t.Context())); len(stored) != 2 {
			t.Errorf("stored: %v, want the publisher's and the gateway's", stored)
		}
		f.resumes(version, "pump", "plc", false)
	}
}

func TestSessionsAreWrittenOnlyWhenTheyChange(t *testing.T) {
	newPlant(t).onClock(t, func(_ *testing.T, f *fixture) {
		f.sessions.(*sessionMap).failures = 2
		f.login(v5, "fan", clientID("clean")).subscribe(1, topicRPCRequest)
		for visit := range 3 {
			c := f.resumes(v5, "pump", "plc", visit > 0)
			c.subscribe(1, topicRPCRequest)
			c.subscribe(1, topicAttributes)
			c.leave()
			f.wantStoredAfter(3*saveEvery+time.Millisecond, 1, 1)
		}
		f.resumes(v5, "pump", "plc", true).subscribe(0, topicAttributes)
		f.wantStoredAfter(saveEvery, 1, 2)
	})
}

func TestSessionsEnd(t *testing.T) {
	newPlant(t).onClock(t, func(_ *testing.T, f *fixture) {
		f.resumes(v311, "fan", "lasting", false).leave()
		f.resumes(v5, "pump", "plc", false).leave()
		f.wantStoredAfter(time.Hour-time.Second, 2, 1)
		f.resumes(v5, "pump", "plc", true).leave()
		f.wantStoredAfter(time.Hour, 2, 1)
		f.resumes(v5, "pump", "plc", false).leave()
		f.wantStoredAfter(time.Hour+2*sweepEvery, 1, 2)

		c := f.resumes(v5, "pump", "plc", false)
		c.send(frame(packets.Disconnect<<4, []byte{0, 5, packets.PropSessionExpiryInterval, 0, 0, 0, 0}))
		c.expectClosed()
		f.resumes(v5, "pump", "plc", false)
		f.resumes(v311, "fan", "lasting", true)
	})
}

func TestSessionsOfADeletedDeviceLeaveMemory(t *testing.T) {
	f := overTCP(t)
	pump := f.id("pump")
	for _, token := range []string{"pump", "fan"} {
		f.resumes(v311, token, "one", false).leave()
		f.resumes(v311, token, "two", false).leave()
	}
	must(0, f.Entities.Devices.Delete(t.Context(), f.admin, f.id("fan")))
	f.server.Close()
	if f.server.sessions.sweep(f.Entities.Directory); len(f.server.sessions.kept) != 1 || len(f.server.sessions.kept[pump]) != 2 {
		t.Errorf("kept: %v, want the pump's two", f.server.sessions.kept)
	}
}
