package alarm_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/platform"
	"github.com/millrace/millrace/internal/platform/platformtest"
)

// site is the real services, with a tenant, a belt of one of its customers, and a record of what alarms cause.
type site struct {
	*platform.Platform
	t      testing.TB
	stores platform.Foundation

	admin, driver auth.Caller
	belt          entity.Device
	// changes and updates gather until a test expects them. Both are written before a write returns.
	changes, updates []string
}

func newSite(t testing.TB) *site {
	s := &site{t: t, stores: platformtest.Foundation(t)}
	s.Platform = platformtest.Open(t, s.stores)
	must(s.Entities.CreateTenant(t.Context(), "First")) // which could only be deleted last
	tenant := must(s.Entities.CreateTenant(t.Context(), "Quarry"))
	s.admin = s.addUser("admin@example.com", tenant, uuid.Nil)
	s.driver = s.addCustomer("driver@example.com")
	s.belt = must(s.Entities.Devices.Save(t.Context(), s.admin, entity.Device{Name: "belt", CustomerID: s.driver.CustomerID}))
	s.Alarms.Observe(func(tx *db.Tx, change alarm.Change) error {
		by := map[bool]string{true: "rule", false: "person"}[change.ByRule]
		tx.AfterCommit(func() {
			s.changes = append(s.changes, fmt.Sprint(change.Change, " ", change.Alarm.Severity, " by ", by))
		})
		return nil
	})
	s.exec("DELETE FROM pending_event")
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) exec(statement string, args ...any) {
	s.t.Helper()
	s.check(s.stores.DB.Write(s.t.Context(), func(tx *db.Tx) error { return tx.Exec(statement, args...).Error }))
}

func (s *site) addUser(email string, tenant, customer uuid.UUID) auth.Caller {
	user := auth.User{Meta: model.Meta{TenantID: tenant}, Email: email, CustomerID: customer, Authority: auth.CustomerUser}
	if customer == uuid.Nil {
		user.Authority = auth.TenantAdmin
	}
	user = must(s.Auth.CreateUser(s.t.Context(), user, ""))
	return auth.Caller{UserID: user.ID, Email: email, TenantID: tenant, CustomerID: customer, Authority: user.Authority}
}

// addCustomer gives the one user of a new customer.
func (s *site) addCustomer(email string) auth.Caller {
	customer := must(s.Entities.Customers.Save(s.t.Context(), s.admin, entity.Customer{Title: email}))
	return s.addUser(email, s.admin.TenantID, customer.ID)
}

func (s *site) watch() {
	s.Live.Subscribe(live.Topic{Kind: live.Alarms, ID: s.admin.TenantID}, func(update live.Update) {
		s.updates = append(s.updates, update.Alarm.Status()+map[bool]string{true: " deleted"}[update.AlarmDeleted])
	})
}

// onBelt is an alarm as a person would save it.
func (s *site) onBelt(alarmType string, severity model.Severity) alarm.Alarm {
	return alarm.Alarm{Type: alarmType, Severity: severity, Originator: model.EntityID{EntityType: auth.TypeDevice, ID: s.belt.ID}}
}

func (s *site) save(wanted alarm.Alarm) alarm.Info {
	s.t.Helper()
	info, err := s.Alarms.Save(s.t.Context(), s.admin, wanted)
	s.check(err)
	return info
}

// draft has a rule make each of edits to the belt's Overheat, which it raises if need be.
func (s *site) draft(edits ...func(*model.Alarm)) *alarm.Draft {
	draft := s.Alarms.Draft()
	for _, edit := range edits {
		next := model.Alarm{
			TenantID: s.belt.TenantID, CustomerID: s.belt.CustomerID, OriginatorType: auth.TypeDevice, OriginatorID: s.belt.ID,
			Type: "Overheat", Severity: "MINOR", Propagation: model.Propagation{PropagateToOwner: true},
		}
		if next.ID, next.CreatedTime = model.NewID(); draft.Active(s.belt.ID, next.Type) != nil {
			next = *draft.Active(s.belt.ID, next.Type)
		}
		edit(&next)
		draft.Put(next)
	}
	return draft
}

func (s *site) apply(draft *alarm.Draft) error {
	return s.stores.DB.WriteBehind(s.t.Context(), draft.Apply)
}

func breach(a *model.Alarm)   { a.EndTs++ }
func escalate(a *model.Alarm) { a.Severity = "CRITICAL" }
func calm(a *model.Alarm)     { a.Cleared = true }

func (s *site) list(caller auth.Caller, filter alarm.Filter) []alarm.Info {
	return must(s.Alarms.List(s.t.Context(), caller, filter, db.PageLink{PageSize: 1000})).Data
}

func (s *site) expect(what string, got []string, want ...string) {
	s.t.Helper()
	if !slices.Equal(got, want) {
		s.t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// expectTaken is expect for a record, which it empties.
func (s *site) expectTaken(record *[]string, want ...string) {
	s.t.Helper()
	s.expect("the record", *record, want...)
	*record = nil
}

func (s *site) expectUnder(holder uuid.UUID, types ...string) {
	s.t.Helper()
	var got []string
	for _, info := range s.list(s.admin, alarm.Filter{Entities: []uuid.UUID{holder}, Propagated: true}) {
		got = append(got, info.Type)
	}
	s.expect("the alarms listed", got, types...)
}

// expectEvents takes the pending events, which must all be of the belt.
func (s *site) expectEvents(types ...string) (events []event.Event) {
	s.t.Helper()
	var got []string
	events = must(event.Pending(s.t.Context(), s.stores.DB, 0, 1, 100))
	for _, e := range events {
		if got = append(got, e.Type); e.OriginatorID != s.belt.ID || e.OriginatorType != auth.TypeDevice || int64(e.LaneKey) != s.belt.LaneKey {
			s.t.Errorf("an event is not the belt's: %+v", e)
		}
	}
	s.expect("the events", got, types...)
	s.exec("DELETE FROM pending_event")
	return events
}

func (s *site) expectComments(caller auth.Caller, id uuid.UUID, texts ...string) {
	s.t.Helper()
	var got []string
	for _, comment := range must(s.Alarms.Comments(s.t.Context(), caller, id, db.PageLink{PageSize: 100})).Data {
		var body struct{ Text string }
		s.check(json.Unmarshal(comment.Comment, &body))
		got = append(got, body.Text)
	}
	s.expect("the comments", got, texts...)
}

func (s *site) expectEmpty(tables ...string) {
	s.t.Helper()
	for _, table := range tables {
		var rows int64
		if s.check(s.stores.DB.Read(s.t.Context()).Table(table).Count(&rows).Error); rows > 0 {
			s.t.Errorf("%s still has %d rows", table, rows)
		}
	}
}
