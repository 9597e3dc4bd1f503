package alarm_test

import (
	"errors"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

func TestAlarmsGoWithTheirOriginator(t *testing.T) {
	s := newSite(t)
	s.Check(s.apply(s.draft(breach, escalate, calm, breach)))
	late := s.draft(calm, breach)
	s.watch()
	s.changes = nil
	s.Check(s.Entities.Devices.Delete(t.Context(), s.admin, s.belt.ID))

	s.expectTaken(&s.changes, "CLEARED MINOR by person")
	s.expectTaken(&s.updates, "ACTIVE_UNACK deleted", "many")
	for _, draft := range []*alarm.Draft{late, s.draft(breach)} {
		if err := s.apply(draft); !errors.Is(err, model.ErrConflict) {
			t.Errorf("a rule's change for the deleted device: %v", err)
		}
	}
	s.expectEmpty("alarm", "alarm_comment", "alarm_propagation")
}

func TestAlarmsFollowTheCustomer(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	successor := s.addCustomer("successor@example.com")
	s.Check(s.apply(s.draft(breach, calm, breach)))
	alarms := s.list(s.driver, alarm.Filter{})
	past, active := alarms[0].ID.ID, alarms[1].ID.ID
	must(s.Alarms.Assign(ctx, s.admin, past, s.admin.UserID))
	must(s.Alarms.Assign(ctx, s.driver, active, s.driver.UserID))
	give := func(customer uuid.UUID) {
		s.belt.CustomerID = customer
		s.belt = must(s.Entities.Devices.Save(ctx, s.admin, s.belt))
	}

	give(successor.CustomerID)
	if _, err := s.Alarms.Get(ctx, s.driver, active); !errors.Is(err, model.ErrForbidden) || len(s.list(s.driver, alarm.Filter{})) > 0 {
		t.Errorf("the former customer still reads alarms: %v", err)
	}
	if alarms = s.list(successor, alarm.Filter{}); len(alarms) != 2 || alarms[0].Assignee.Email != s.admin.Email || alarms[1].Assignee != nil {
		t.Errorf("the new customer reads %+v", alarms)
	}
	s.expectComments(successor, active)
	s.expectComments(s.admin, active, "Alarm was assigned to driver@example.com by user driver@example.com", "Alarm was unassigned by user admin@example.com")
	s.expectUnder(s.driver.CustomerID)
	s.expectUnder(successor.CustomerID, "Overheat", "Overheat")
	s.Check(s.apply(s.draft(breach)))

	give(uuid.Nil)
	s.expectUnder(s.admin.TenantID, "Overheat", "Overheat")
	both := s.onBelt("Jam", "MINOR")
	both.PropagateToOwner, both.PropagateToTenant = true, true
	s.save(both)
	give(s.driver.CustomerID)
	s.expectUnder(s.admin.TenantID, "Jam")
	s.expectUnder(s.driver.CustomerID, "Overheat", "Overheat", "Jam")

	s.Check(s.Entities.Customers.Delete(ctx, s.admin, s.driver.CustomerID))
	if got := must(s.Alarms.Get(ctx, s.admin, active)); got.CustomerID != nil {
		t.Errorf("the alarm still belongs to %v", got.CustomerID)
	}
}

func TestAlarmRaisedDuringAHandOverIsTheNewCustomers(t *testing.T) {
	s := newSite(t)
	raising := s.draft(breach)
	s.belt.CustomerID = uuid.Nil
	must(s.Entities.Devices.Save(t.Context(), s.admin, s.belt))
	s.Check(s.apply(raising))
	s.expectUnder(s.admin.TenantID, "Overheat")
	if got := s.list(s.driver, alarm.Filter{}); len(got) > 0 {
		t.Errorf("the former customer reads %+v", got)
	}
}

func TestAlarmsDoNotCrossToAnotherTenant(t *testing.T) {
	s := newSite(t)
	s.Check(s.apply(s.draft(breach, escalate, calm, breach)))
	must(s.Entities.MoveDevice(t.Context(), s.admin, s.belt.ID, must(s.Entities.CreateTenant(t.Context(), "Brewery"))))
	s.expectEmpty("alarm", "alarm_comment", "alarm_propagation")
	if s.Alarms.Draft().Active(s.belt.ID, "Overheat") != nil {
		t.Error("the new tenant's rules see the alarm")
	}
}

func TestDeletedUserIsUnassigned(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	id := s.save(s.onBelt("Overheat", "MINOR")).ID.ID
	must(s.Alarms.Assign(ctx, s.admin, id, s.driver.UserID))
	must(s.Alarms.SaveComment(ctx, s.driver, id, alarm.Comment{Comment: []byte(`{"text":"Mine"}`)}))
	s.Check(s.Entities.Users.Delete(ctx, s.admin, s.driver.UserID))
	if got := must(s.Alarms.Get(ctx, s.admin, id)); got.AssigneeID != nil || got.AssignTs != 0 {
		t.Errorf("the alarm is %+v", got)
	}
	s.expectComments(s.admin, id, "Alarm was assigned to driver@example.com by user admin@example.com", "Mine", "Alarm was unassigned by user admin@example.com")
}

func TestAlarmsGoWithTheirTenant(t *testing.T) {
	s := newSite(t)
	s.AddUser("other@example.com", must(s.Entities.CreateTenant(t.Context(), "Brewery")), uuid.Nil)
	s.Check(s.apply(s.draft(breach, escalate)))
	must(s.Alarms.Assign(t.Context(), s.admin, s.list(s.admin, alarm.Filter{})[0].ID.ID, s.driver.UserID))
	s.save(alarm.Alarm{Type: "Audit", Severity: "MINOR", Originator: model.EntityID{EntityType: auth.TypeTenant, ID: s.admin.TenantID}})
	s.Check(s.Entities.DeleteTenant(t.Context(), auth.Internal(uuid.Nil), s.admin.TenantID))
	s.expectEmpty("alarm", "alarm_comment", "alarm_propagation")
}
