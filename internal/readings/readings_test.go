package readings_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/platform"
	"github.com/millrace/millrace/internal/platform/platformtest"
	"github.com/millrace/millrace/internal/readings"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/telemetry"
)

type rig struct {
	*platformtest.Site
	admin auth.Caller
	pump  auth.Subject
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRig(t *testing.T, stores platform.Foundation, p *platform.Platform) *rig {
	r := &rig{Site: &platformtest.Site{Platform: p, T: t, Stores: stores}}
	r.admin = r.AddTenant("Quarry")
	r.pump = r.AddDevice(r.admin, "pump")
	return r
}

func open(t *testing.T) *rig {
	stores := platformtest.Foundation(t)
	return newRig(t, stores, platformtest.Open(t, stores))
}

func (r *rig) subject(entityType string, id uuid.UUID) auth.Subject {
	return must(r.Entities.Subject(r.T.Context(), r.admin, auth.Read, model.EntityID{EntityType: entityType, ID: id}))
}

// at makes readings whose values are their times, in milliseconds.
func at(key string, times ...int64) (made []model.Reading) {
	for _, ts := range times {
		made = append(made, model.Reading{Key: key, Time: ts * 1e6, Value: model.Int(ts)})
	}
	return made
}

func (r *rig) save(subject auth.Subject, key string, times ...int64) {
	r.T.Helper()
	r.Check(r.Readings.Save(r.T.Context(), r.admin, subject.EntityID(), at(key, times...)))
}

func (r *rig) latest(subject auth.Subject, keys ...string) string {
	return fmt.Sprint(must(r.Readings.Latest(r.T.Context(), subject, keys...)))
}

func (r *rig) history(subject auth.Subject, key string) string {
	var values []model.Value
	for point, err := range r.Readings.Scan(r.T.Context(), subject, key, math.MinInt64, math.MaxInt64) {
		r.Check(err)
		values = append(values, point.Value)
	}
	return fmt.Sprint(values)
}

func (r *rig) want(got, want string) {
	r.T.Helper()
	if got != want {
		r.T.Errorf("got %s; want %s", got, want)
	}
}

func (r *rig) await(get func() string, want string) {
	r.T.Helper()
	for deadline := time.Now().Add(30 * time.Second); get() != want && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	r.want(get(), want)
}

// listen gives a function that tells what has been delivered since its last call.
func (r *rig) listen(subject auth.Subject) func() string {
	var mu sync.Mutex
	var heard []string
	r.T.Cleanup(must(r.Readings.Subscribe(r.T.Context(), subject, func(update live.Update) {
		mu.Lock()
		defer mu.Unlock()
		if update.ID != subject.ID {
			r.T.Errorf("an update of %s came for %s", update.ID, subject.ID)
		}
		heard = append(heard, fmt.Sprint(update.Values, update.Deleted))
	})))
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		defer func() { heard = nil }()
		return strings.Join(heard, "; ")
	}
}

func TestOnlyValuesThatMoveArePublished(t *testing.T) {
	r := open(t)
	heard := r.listen(r.pump)
	r.save(r.pump, "rpm", 10, 30)
	r.save(r.pump, "rpm", 20)
	r.save(r.pump, "rpm", 30)
	r.want(heard(), "[{rpm 10 10} {rpm 30 30}] []")
	r.want(r.latest(r.pump)+r.history(r.pump, "rpm"), "[{rpm 30 30}][10 20 30]")

	deletion := telemetry.Deletion{Keys: []string{"rpm"}, StartTs: 20, EndTs: 31, DeleteLatest: true, RewriteLatest: true}
	r.Check(r.Readings.Delete(t.Context(), r.admin, r.pump.EntityID(), deletion))
	deletion.StartTs = 0
	r.Check(r.Readings.Delete(t.Context(), r.admin, r.pump.EntityID(), deletion))
	r.want(heard(), "[{rpm 10 10}] []; [] [rpm]")
}

func TestUpdatesOfConcurrentWritersComeInOrder(t *testing.T) {
	r := open(t)
	var newest, clock atomic.Int64
	defer must(r.Readings.Subscribe(t.Context(), r.pump, func(update live.Update) {
		if ts := update.Values[0].Ts; newest.Swap(ts) >= ts {
			t.Errorf("%d came after a later value", ts)
		}
	}))()
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for range 500 {
				now := clock.Add(1) * 1e6
				entry := latest.Entry{Key: "rpm", Newest: model.Newest{Time: now, Arrived: now, Value: model.Int(now)}}
				if err := r.Telemetry.WriteLatest(t.Context(), []latest.Row{{Entity: r.pump.ID, Values: []latest.Entry{entry}}}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	r.want(fmt.Sprint(newest.Load()), "2000")
}

func TestALargeImportIsScannedWholeAndPublishedInBrief(t *testing.T) {
	r := open(t)
	heard, times := r.listen(r.pump), make([]int64, 40_000)
	for i := range times {
		times[i] = int64(i)
	}
	r.Check(r.Readings.Import(t.Context(), r.admin, []readings.Row{{Subject: r.pump, Readings: at("rpm", times...)}}))
	if r.history(r.pump, "rpm") != fmt.Sprint(times) {
		t.Error("the history is not what was imported")
	}
	r.want(heard(), "[{rpm 39999 39999}] []")
}

func TestOneBadRowFailsAnImport(t *testing.T) {
	foundation := platformtest.Foundation(t)
	foundation.Limits.KeysPerDevice = 2
	r := newRig(t, foundation, platformtest.Open(t, foundation))
	fan, foreign := r.AddDevice(r.admin, "fan"), auth.Subject{Type: auth.TypeDevice, ID: uuid.New(), TenantID: uuid.New()}
	for want, bad := range map[string][]readings.Row{
		"permission":          {{foreign, at("a", 1)}},
		"blank":               {{fan, at(" ", 1)}},
		"limit of 255 bytes":  {{fan, at(strings.Repeat("k", 256), 1)}},
		"is null":             {{fan, []model.Reading{{Key: "a"}}}},
		`"fan" would have 3 `: {{fan, at("a", 1)}, {fan, at("b", 1)}, {fan, at("c", 1)}},
	} {
		err := r.Readings.Import(t.Context(), r.admin, append([]readings.Row{{r.pump, at("rpm", 1)}}, bad...))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Import() = %v; want an error with %q", err, want)
		}
	}
	r.want(r.latest(r.pump)+r.history(r.pump, "rpm"), "[][]")
}

func TestThePipelineCountsKeysThatUsersAddAndDelete(t *testing.T) {
	r := open(t)
	quota := r.Telemetry.NewKeyQuota(1)
	quota.Of(t.Context(), r.pump.ID)
	r.save(r.pump, "rpm", 1)
	full := !quota.Of(t.Context(), r.pump.ID).Admit("load")
	r.Check(r.Readings.Delete(t.Context(), r.admin, r.pump.EntityID(), telemetry.Deletion{Keys: []string{"rpm"}, EndTs: 2, DeleteLatest: true}))
	r.want(fmt.Sprint(full, quota.Of(t.Context(), r.pump.ID).Admit("load")), "true true")
}

// failingDrop is a store that cannot drop entities for its first tries.
type failingDrop struct {
	series.Store
	failures atomic.Int64
}

func (f *failingDrop) Drop(ctx context.Context, entities ...uuid.UUID) error {
	if f.failures.Add(-1) >= 0 {
		return errors.New("the store is down")
	}
	return f.Store.Drop(ctx, entities...)
}

func TestDeletedEntityLosesItsReadingsThroughRestartAndOutage(t *testing.T) {
	foundation := platformtest.Foundation(t)
	r := newRig(t, foundation, must(platform.Open(t.Context(), foundation)))
	fan := r.AddDevice(r.admin, "fan")
	r.save(r.pump, "rpm", 1)
	r.save(fan, "rpm", 1)
	r.Check(r.Entities.Devices.Delete(t.Context(), r.admin, r.pump.ID))

	store := &failingDrop{Store: foundation.Series}
	store.failures.Store(1)
	foundation.Series = store
	r.Platform = platformtest.Open(t, foundation)
	r.await(func() string { return r.latest(r.pump) + r.history(r.pump, "rpm") }, "[][]")

	// These were past the look-up of their device when it was deleted.
	r.Check(r.Readings.Import(t.Context(), r.admin, []readings.Row{{r.pump, at("rpm", 2)}, {fan, at("rpm", 2)}}))
	r.want(r.latest(r.pump)+r.history(r.pump, "rpm"), "[][]")
	r.want(r.latest(fan)+r.history(fan, "rpm"), "[{rpm 2 2}][1 2]")
	r.await(func() string {
		var waiting int64
		r.Check(foundation.DB.Read(t.Context()).Table("deleted_entity").Count(&waiting).Error)
		return fmt.Sprint(waiting)
	}, "0")
}

func TestTimeToLiveEndsJustThosePointsAfterARestart(t *testing.T) {
	foundation := platformtest.Foundation(t)
	r := newRig(t, foundation, must(platform.Open(t.Context(), foundation)))
	r.save(r.pump, "rpm", 2)
	r.save(r.pump, "load", 1)
	r.Check(r.Readings.SaveFor(t.Context(), r.admin, r.pump.EntityID(), at("rpm", 3, 1), 300*time.Millisecond))
	r.Check(r.Readings.SaveFor(t.Context(), r.admin, r.pump.EntityID(), at("rpm", 4), time.Hour))
	r.want(r.history(r.pump, "rpm"), "[1 2 3 4]")
	r.Platform = platformtest.Open(t, foundation)
	r.await(func() string { return r.history(r.pump, "rpm") + r.history(r.pump, "load") }, "[2 4][1]")
}
