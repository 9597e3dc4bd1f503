package activity

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/attribute"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

// site is a tenant with a pump. The test moves the clock and gives the ticks.
type site struct {
	*Service
	t     testing.TB
	db    *watchedDB
	time  time.Time
	admin auth.Caller
	pump  uuid.UUID
}

// watchedDB calls before ahead of each of the pipeline's writes, whose place its error takes.
type watchedDB struct {
	db.DB
	before func() error
}

func (d *watchedDB) WriteBehind(ctx context.Context, change db.Change) error {
	if d.before != nil {
		if err := d.before(); err != nil {
			return err
		}
	}
	return d.DB.WriteBehind(ctx, change)
}

func newSite(t testing.TB) *site {
	s := &site{t: t, db: &watchedDB{DB: dbtest.Open(t)}, time: time.Now().Add(time.Minute)}
	s.start()
	s.admin = auth.Internal(must(s.sources.Entities.CreateTenant(t.Context(), "Quarry")))
	s.pump = must(s.sources.Entities.Devices.Save(t.Context(), s.admin, entity.Device{Name: "pump", Type: "pumps", Label: new("North")})).ID
	return s
}

// start forgets all that is not stored, as a crash does.
func (s *site) start() {
	ctx := s.t.Context()
	sources := Sources{DB: s.db, Entities: must(entity.Open(ctx, s.db, nil)), Live: &live.Hub{}}
	sources.Attributes = must(attribute.Open(ctx, attribute.Sources{DB: s.db, Entities: sources.Entities, Live: sources.Live, Limits: model.DefaultLimits}))
	s.Service = must(open(ctx, sources, func() time.Time { return s.time }))
}

func (s *site) restart(down time.Duration) {
	s.ok(s.finish(s.t.Context()))
	s.time = s.time.Add(down)
	s.start()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *site) ok(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// register adds devices as a gateway's reports do, and gives all devices by id.
func (s *site) register(count int) (devices []uuid.UUID) {
	registrations := make([]entity.Registration, count)
	for i := range registrations {
		registrations[i] = entity.Registration{TenantID: s.admin.TenantID, Name: fmt.Sprint("meter ", i)}
	}
	s.ok(s.sources.Entities.Register(s.t.Context(), registrations))
	return s.fleet.find(func(*record) bool { return true })
}

func (s *site) hear(devices ...uuid.UUID) {
	for _, device := range devices {
		s.Seen(device, s.time.UnixNano())
	}
}

func (s *site) setTimeout(value model.Value) {
	s.ok(s.sources.Attributes.Save(s.t.Context(), s.admin, *model.IDOf(auth.TypeDevice, s.pump), model.ServerScope, []model.Datum{{Key: keyTimeout, Value: value}}))
}

// pass moves the clock, gives a tick, and takes the events since the last pass.
func (s *site) pass(elapsed time.Duration) (events []event.Event) {
	s.t.Helper()
	s.time = s.time.Add(elapsed)
	s.ok(s.tick(s.t.Context()))
	s.ok(s.db.Write(s.t.Context(), func(tx *db.Tx) error {
		if err := tx.Where("type LIKE '%_EVENT'").Order("seq").Find(&events).Error; err != nil {
			return err
		}
		return tx.Exec("DELETE FROM pending_event").Error
	}))
	return events
}

// after is pass for events that must be of these types.
func (s *site) after(elapsed time.Duration, want ...string) []event.Event {
	s.t.Helper()
	events := s.pass(elapsed)
	var got []string
	for _, e := range events {
		got = append(got, e.Type)
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("the events are %v, want %v", got, want)
	}
	return events
}

// attribute gives a server attribute as text, or "".
func (s *site) attribute(device uuid.UUID, key string) string {
	for _, datum := range must(s.sources.Attributes.Read(s.t.Context(), device, model.ServerScope, key)) {
		return datum.Value.String()
	}
	return ""
}

func (s *site) want(key string, value any) {
	s.t.Helper()
	if got := s.attribute(s.pump, key); got != fmt.Sprint(value) {
		s.t.Fatalf("%s is %q, want %v", key, got, value)
	}
}

// wantActive checks the attribute and the column.
func (s *site) wantActive(active bool) {
	s.t.Helper()
	s.want(keyActive, active)
	if got := s.count("device WHERE id = ? AND active = ?", s.pump, active); got != 1 {
		s.t.Fatalf("the column active is not %v", active)
	}
}

func (s *site) count(from string, args ...any) (count int) {
	s.ok(s.db.Read(s.t.Context()).Raw("SELECT COUNT(*) FROM "+from, args...).Scan(&count).Error)
	return count
}

func jsonOf(value any) string { return string(must(json.Marshal(value))) }
