package activity

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

const (
	second = time.Second
	moment = time.Millisecond
)

func TestADeviceConnectsFallsSilentAndReturns(t *testing.T) {
	s := newSite(t)
	connected := s.now()
	s.Connected(s.pump)
	s.Connected(s.pump)
	events := s.after(second, connectEvent, activityEvent)
	s.wantActive(true)
	s.want("lastConnectTime", connected)
	s.want("lastActivityTime", connected)
	times := fmt.Sprintf(`"lastConnectTime":%d,"lastActivityTime":%[1]d,"lastDisconnectTime":0,"lastInactivityAlarmTime":0,"inactivityTimeout":600000}`, connected)
	if events[0].Data != "{"+times || events[1].Data != `{"active":true,`+times {
		t.Errorf("the bodies are %s and %s", events[0].Data, events[1].Data)
	}
	if e := events[0]; e.LaneKey != model.LaneKey(s.admin.TenantID, "pump") || e.OriginatorID != s.pump || e.TenantID != s.admin.TenantID ||
		jsonOf(e.Metadata) != `{"deviceLabel":"North","deviceName":"pump","deviceType":"pumps","scope":"SERVER_SCOPE"}` {
		t.Errorf("the event is %+v", e)
	}

	s.Disconnected(s.pump)
	s.after(second)
	s.Disconnected(s.pump)
	s.after(0, disconnectEvent)
	s.want("lastDisconnectTime", s.now())
	s.wantActive(true)

	s.after(598*second - moment)
	s.after(moment, inactivityEvent)
	s.wantActive(false)
	s.want("inactivityAlarmTime", connected+600_000)
	s.after(time.Hour)

	s.hear(s.pump)
	s.after(second, activityEvent)
	s.wantActive(true)
	s.after(599*second, inactivityEvent)
}

func TestADeviceThatNeverConnectedFallsSilentOnce(t *testing.T) {
	s := newSite(t)
	s.after(599 * second)
	s.want(keyActive, "")
	s.after(second, inactivityEvent)
	s.wantActive(false)
	s.want("lastActivityTime", "")
	s.restart(second)
	s.after(time.Hour)
}

func TestTheTimeoutHoldsAtOnce(t *testing.T) {
	s := newSite(t)
	s.hear(s.pump)
	s.after(second, activityEvent)
	s.setTimeout(model.Int(3_600_000))
	s.after(700 * second)
	s.ok(s.sources.Attributes.Delete(t.Context(), s.admin, *model.IDOf(auth.TypeDevice, s.pump), model.ServerScope, []string{keyTimeout}))
	s.after(0, inactivityEvent)

	for value, timeout := range map[model.Value]time.Duration{
		model.Int(5000): 5 * second, model.String("5000"): 5 * second, model.Float(2500.5): 2500 * moment,
		model.Int(0): 600 * second, model.Int(-1): 600 * second, model.String("soon"): 600 * second,
	} {
		s.hear(s.pump)
		s.after(second, activityEvent)
		s.setTimeout(value)
		s.after(timeout - second - moment)
		s.after(moment, inactivityEvent)
	}

	s.setTimeout(model.Int(1))
	s.hear(s.pump)
	s.after(tickEvery, activityEvent)
	s.setTimeout(model.Float(1e300))
	s.after(1000 * time.Hour)
}

func TestConnectionEventsAlternate(t *testing.T) {
	s, random := newSite(t), rand.New(rand.NewPCG(1, 2))
	s.Disconnected(s.pump)
	open, told := 0, false
	for range 60 {
		turned := false
		for range random.IntN(5) {
			if open > 0 && random.IntN(3) > 0 {
				s.Disconnected(s.pump)
				open--
				turned = turned || open == 0
			} else {
				s.Connected(s.pump)
				open++
				turned = turned || open == 1
			}
		}
		events := s.pass(second)
		for _, e := range events {
			if e.Type != activityEvent {
				if told = !told; told != (e.Type == connectEvent) {
					t.Fatalf("%s came twice", e.Type)
				}
			}
		}
		if told != (open > 0) || turned != (len(events) > 0) {
			t.Fatalf("with %d connections, %d events leave the device connected: %v", open, len(events), told)
		}
	}
}

func TestTheTimeThatMillraceWasDownDoesNotCount(t *testing.T) {
	s := newSite(t)
	seen := s.now()
	s.Connected(s.pump)
	s.after(second, connectEvent, activityEvent)
	for range 2 {
		s.after(200 * second)
		s.restart(24 * time.Hour)
	}
	s.Seen(s.pump, seen*int64(moment)) // n5 takes its last reports again
	s.after(199*second - moment)
	s.wantActive(true)
	s.after(moment, inactivityEvent)
	s.want("lastConnectTime", seen)

	s.restart(second)
	s.Seen(s.pump, seen*int64(moment))
	s.after(time.Hour)
	s.wantActive(false)
}

func TestACrashDoesNotSilenceDevicesWhoseActivityWasNotWritten(t *testing.T) {
	s := newSite(t)
	devices := s.register(3 * timesAtOnce)
	s.pump = devices[len(devices)-1]
	s.setTimeout(model.Int(100_000))
	s.hear(devices...)
	s.pass(second)
	// The ticks are so far apart that each round is over the pump's timeout.
	for range 5 {
		s.time = s.time.Add(70 * second)
		s.hear(devices...)
		s.after(0)
	}
	if s.count("activity_span") != 1 || s.attribute(s.pump, "lastActivityTime") == fmt.Sprint(s.now()) {
		t.Fatal("the crash should find a saved span, and the pump's time behind")
	}
	s.start()
	s.after(100*second - moment)
	s.after(moment, inactivityEvent)
}

func TestSilenceIsJudgedOnlyAsFarAsTheReportsHaveCome(t *testing.T) {
	s := newSite(t)
	s.hear(s.pump)
	through := s.time
	s.Follow(func() (time.Time, bool) { return through, false })
	s.after(second, activityEvent)
	s.after(time.Hour)
	for range 5 {
		through = through.Add(500 * second)
		s.Seen(s.pump, through.UnixNano())
		s.after(second)
	}
	through = through.Add(600 * second)
	s.after(second, inactivityEvent)

	old := s.time.Add(-601 * second)
	s.Seen(s.pump, old.UnixNano())
	s.after(3 * second)
	s.wantActive(false)
	s.want("lastActivityTime", old.UnixMilli())
}

func TestTheTimeInWhichReportsArePassedOverDoesNotCount(t *testing.T) {
	s, blind := newSite(t), false
	s.Follow(func() (time.Time, bool) { return s.time, blind })
	s.after(400 * second)
	blind = true
	s.after(time.Hour)
	blind = false
	s.after(200*second - moment)
	s.after(moment, inactivityEvent)
}

func TestWritesAreBoundedAndWatchedDevicesGoFirst(t *testing.T) {
	s := newSite(t)
	devices, writes := s.register(4*timesAtOnce-1), 0
	s.db.before = func() error { writes++; return nil }
	s.hear(devices...)
	if events := s.pass(3 * second); len(events) != len(devices) || writes != len(devices)/changesAtOnce {
		t.Fatalf("%d events took %d transactions", len(events), writes)
	}

	var updates []live.Update
	defer s.sources.Live.Subscribe(live.Topic{Kind: live.Attributes, ID: devices[len(devices)-1]}, func(u live.Update) { updates = append(updates, u) })()
	seen := s.now()
	written := func() int {
		return s.count("attribute WHERE key = 'lastActivityTime' AND value = ?", fmt.Append(nil, seen))
	}
	s.hear(devices...)
	s.after(second)
	if written() != 0 {
		t.Errorf("%d times are written before the round is due", written())
	}
	s.after(2 * second)
	if written() != timesAtOnce+1 || len(updates) != 1 || len(updates[0].Values) != 1 || updates[0].Values[0].Value != model.Int(seen) {
		t.Errorf("one tick wrote %d times, and the subscriber got %v", written(), updates)
	}
	s.restart(second)
	if written() != len(devices) {
		t.Errorf("%d times are written after a shutdown, want all", written())
	}
	writes = 0
	s.db.before = func() error { writes++; return nil }
	if s.after(10 * second); writes != 0 {
		t.Errorf("a quiet fleet took %d transactions", writes)
	}
}

func TestAFailedWriteIsMadeLater(t *testing.T) {
	s, full := newSite(t), errors.New("disk full")
	s.Connected(s.pump)
	s.db.before = func() error { return full }
	if err := s.tick(t.Context()); !errors.Is(err, full) {
		t.Fatalf("tick = %v", err)
	}
	s.db.before = nil
	s.after(second, connectEvent, activityEvent)
	s.after(second)
}

func TestADeviceThatLeavesGetsNothingWritten(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	entities, meter := s.sources.Entities, s.register(1)[1]
	other := must(entities.CreateTenant(ctx, "Other"))
	s.Connected(s.pump)
	s.Connected(meter)
	s.db.before = func() error {
		s.db.before = nil
		must(entities.MoveDevice(ctx, s.admin, s.pump, other))
		return entities.Devices.Delete(ctx, s.admin, meter)
	}
	s.after(second)
	if count := s.count("attribute"); count != 0 {
		t.Fatalf("%d attributes were written", count)
	}
	s.Disconnected(meter)
	s.hear(meter, uuid.New())

	if e := s.after(second, connectEvent, activityEvent)[0]; e.TenantID != other || s.count("attribute WHERE tenant_id <> ?", other) != 0 {
		t.Errorf("the moved device's news went to %s, not its new tenant", e.TenantID)
	}
	s.admin = auth.Internal(other)
	s.setTimeout(model.Int(5000))
	s.after(3*second, inactivityEvent)
}

func TestTheFleetKeepsItsPlacesThroughRemovals(t *testing.T) {
	var f fleet
	for i := range byte(3) {
		f.add(record{id: uuid.UUID{i}, seen: int64(i)})
	}
	f.remove(uuid.UUID{0})
	f.remove(uuid.UUID{1})
	f.remove(uuid.UUID{1})
	var seen []int64
	for i := range byte(3) {
		f.with(uuid.UUID{i}, func(r *record) { seen = append(seen, r.seen) })
	}
	if jsonOf(seen) != "[2]" {
		t.Errorf("the records left are %v, want the last", seen)
	}
}

func TestNotingAllocatesNothing(t *testing.T) {
	s := newSite(t)
	if allocations := testing.AllocsPerRun(100, func() { s.Connected(s.pump); s.Seen(s.pump, 1); s.Disconnected(s.pump) }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
