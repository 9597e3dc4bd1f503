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
	"github.com/millrace/millrace/internal/platform/platformtest"
)

// site is the real services, with a tenant, a belt of one of its customers, and a record of what alarms cause.
type site struct {
	*platformtest.Site
	admin, driver auth.Caller
	belt          entity.Device
	// changes and updates gather until a test expects them. Both are written before a write returns.
	changes, updates []string
}

func newSite(t testing.TB) *site {
	s := &site{Site: platformtest.OpenSite(t, platformtest.Foundation(t))}
	s.AddTenant("First") // which could only be deleted last
	s.admin = s.AddUser("admin@example.com", s.AddTenant("Quarry").TenantID, uuid.Nil)
	s.driver = s.addCustomer("driver@example.com")
	s.belt = must(s.Entities.Devices.Save(t.Context(), s.admin, entity.Device{Name: "belt", CustomerID: s.driver.CustomerID}))
	s.Alarms.Observe(func(tx *db.Tx, change alarm.Change) error {
		by := map[bool]string{true: "rule", false: "person"}[change.ByRule]
		tx.AfterCommit(func() {
			s.changes = append(s.changes, fmt.Sprint(change.Change, " ", change.Alarm.Severity, " by ", by))
		})
		return nil
	})
	s.Exec("DELETE FROM pending_event")
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// addCustomer gives the one user of a new customer.
func (s *site) addCustomer(email string) auth.Caller {
	customer := must(s.Entities.Customers.Save(s.T.Context(), s.admin, entity.Customer{Title: email}))
	return s.AddUser(email, s.admin.TenantID, customer.ID)
}

func (s *site) watch() {
	s.Live.Subscribe(live.Topic{Kind: live.Alarms, ID: s.admin.TenantID}, func(update live.Update) {
		if update.Alarm == nil {
			s.updates = append(s.updates, "many")
			return
		}
		s.updates = append(s.updates, update.Alarm.Status()+map[bool]string{true: " deleted"}[update.AlarmDeleted])
	})
}

// onBelt is an alarm as a person would save it.
func (s *site) onBelt(alarmType string, severity model.Severity) alarm.Alarm {
	return alarm.Alarm{Type: alarmType, Severity: severity, Originator: model.EntityID{EntityType: auth.TypeDevice, ID: s.belt.ID}}
}

func (s *site) save(wanted alarm.Alarm) alarm.Info {
	s.T.Helper()
	info, err := s.Alarms.Save(s.T.Context(), s.admin, wanted)
	s.Check(err)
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
	return s.Stores.DB.WriteBehind(s.T.Context(), draft.Apply)
}

func breach(a *model.Alarm)   { a.EndTs++ }
func escalate(a *model.Alarm) { a.Severity = "CRITICAL" }
func calm(a *model.Alarm)     { a.Cleared = true }

func (s *site) list(caller auth.Caller, filter alarm.Filter) []alarm.Info {
	return must(s.Alarms.List(s.T.Context(), caller, filter, db.PageLink{PageSize: 1000})).Data
}

func (s *site) expect(what string, got []string, want ...string) {
	s.T.Helper()
	if !slices.Equal(got, want) {
		s.T.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// expectTaken is expect for a record, which it empties.
func (s *site) expectTaken(record *[]string, want ...string) {
	s.T.Helper()
	s.expect("the record", *record, want...)
	*record = nil
}

func (s *site) expectUnder(holder uuid.UUID, types ...string) {
	s.T.Helper()
	var got []string
	for _, info := range s.list(s.admin, alarm.Filter{Entities: []uuid.UUID{holder}, Propagated: true}) {
		got = append(got, info.Type)
	}
	s.expect("the alarms listed", got, types...)
}

// expectEvents takes the pending events, which must all be of the belt.
func (s *site) expectEvents(types ...string) (events []event.Event) {
	s.T.Helper()
	var got []string
	events = must(event.Pending(s.T.Context(), s.Stores.DB, 0, 1, 100))
	for _, e := range events {
		if got = append(got, e.Type); e.OriginatorID != s.belt.ID || e.OriginatorType != auth.TypeDevice || int64(e.LaneKey) != s.belt.LaneKey {
			s.T.Errorf("an event is not the belt's: %+v", e)
		}
	}
	s.expect("the events", got, types...)
	s.Exec("DELETE FROM pending_event")
	return events
}

func (s *site) expectComments(caller auth.Caller, id uuid.UUID, texts ...string) {
	s.T.Helper()
	var got []string
	for _, comment := range must(s.Alarms.Comments(s.T.Context(), caller, id, db.PageLink{PageSize: 100})).Data {
		var body struct{ Text string }
		s.Check(json.Unmarshal(comment.Comment, &body))
		got = append(got, body.Text)
	}
	s.expect("the comments", got, texts...)
}

func (s *site) expectEmpty(tables ...string) {
	s.T.Helper()
	for _, table := range tables {
		var rows int64
		if s.Check(s.Stores.DB.Read(s.T.Context()).Table(table).Count(&rows).Error); rows > 0 {
			s.T.Errorf("%s still has %d rows", table, rows)
		}
	}
}
