package alarm_test

import (
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/relation"
)

func TestEachChangeOfARuleIsTold(t *testing.T) {
	s := newSite(t)
	s.watch()
	s.Check(s.apply(s.draft(breach, breach, breach, escalate, breach, calm, breach)))

	s.expectTaken(&s.changes, "RAISED MINOR by rule", "ESCALATED CRITICAL by rule", "CLEARED CRITICAL by rule", "RAISED MINOR by rule")
	s.expectTaken(&s.updates, "ACTIVE_UNACK", "ACTIVE_UNACK", "CLEARED_UNACK", "ACTIVE_UNACK")
	var raised alarm.Info
	s.Check(json.Unmarshal([]byte(s.expectEvents("ENTITY_CREATED", "ENTITY_UPDATED", "ALARM_CLEAR", "ENTITY_CREATED")[0].Data), &raised))
	if raised.Severity != "MINOR" || raised.EndTs != 1 || raised.OriginatorName != "belt" {
		t.Errorf("the first event holds %+v", raised)
	}
	if ended := must(s.Alarms.Get(t.Context(), s.driver, raised.ID.ID)); ended.EndTs != 4 || !ended.Cleared {
		t.Errorf("the first alarm is %+v", ended)
	}
	s.expectComments(s.admin, raised.ID.ID, "Alarm severity was updated from MINOR to CRITICAL")
	s.expectUnder(s.driver.CustomerID, "Overheat", "Overheat")

	s.Check(s.apply(s.draft(breach, breach)))
	s.expectEvents()
	s.expectTaken(&s.changes)
	s.expectTaken(&s.updates)
	if got := s.list(s.admin, alarm.Filter{})[1].EndTs; got != 3 {
		t.Errorf("the prolonged alarm ends at %d", got)
	}
}

func TestEachChangeOfAPersonIsTold(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	s.watch()
	id := s.save(s.onBelt("Overheat", "MINOR")).ID.ID
	s.save(s.onBelt("Overheat", "MAJOR"))
	s.save(s.save(s.onBelt("Overheat", "WARNING")).Alarm)
	must(s.Alarms.Acknowledge(ctx, s.driver, id))
	must(s.Alarms.Assign(ctx, s.admin, id, s.driver.UserID))
	must(s.Alarms.Unassign(ctx, s.admin, id))
	must(s.Alarms.SaveComment(ctx, s.driver, id, alarm.Comment{Comment: []byte(`{"text":"Greased"}`)}))
	s.expectComments(s.driver, id, "Alarm severity was updated from MINOR to MAJOR", "Alarm severity was updated from MAJOR to WARNING",
		"Alarm was acknowledged by user driver@example.com", "Alarm was assigned to driver@example.com by user admin@example.com",
		"Alarm was unassigned by user admin@example.com", "Greased")
	s.updates = nil
	s.Check(s.Alarms.Delete(ctx, s.admin, id))

	s.expectTaken(&s.updates, "ACTIVE_ACK deleted")
	s.expectTaken(&s.changes, "RAISED MINOR by person", "ESCALATED MAJOR by person", "ACKNOWLEDGED WARNING by person", "CLEARED WARNING by person")
	s.expectEvents("ENTITY_CREATED", "ENTITY_UPDATED", "ENTITY_UPDATED", "ALARM_ACK", "ALARM_ASSIGNED", "ALARM_UNASSIGNED", "COMMENT_CREATED", "ALARM_DELETE")
	s.expectEmpty("alarm", "alarm_comment")
	if s.Alarms.Draft().Active(s.belt.ID, "Overheat") != nil {
		t.Error("rules still see the deleted alarm")
	}
}

func TestClearedAlarmStartsNothingMore(t *testing.T) {
	s := newSite(t)
	past := must(s.Alarms.Clear(t.Context(), s.admin, s.save(s.onBelt("Overheat", "MINOR")).ID.ID)).Alarm
	s.changes, past.Severity = nil, "CRITICAL"
	s.Check(s.Alarms.Delete(t.Context(), s.admin, s.save(past).ID.ID))
	s.expectTaken(&s.changes)
}

func TestRuleCannotOverwriteAPerson(t *testing.T) {
	s := newSite(t)
	raising := s.draft(breach)
	id := s.save(s.onBelt("Overheat", "MINOR")).ID.ID
	if err := s.apply(raising); !errors.Is(err, model.ErrConflict) {
		t.Errorf("raising a second alarm: %v", err)
	}
	stale := []*alarm.Draft{s.draft(breach), s.draft(escalate), s.draft(calm)}
	must(s.Alarms.Assign(t.Context(), s.admin, id, s.driver.UserID))
	for i, draft := range stale {
		if err := s.apply(draft); !errors.Is(err, model.ErrConflict) {
			t.Errorf("stale draft %d: %v", i, err)
		}
	}
	s.Check(s.apply(s.draft(breach, escalate)))
	if got := must(s.Alarms.Get(t.Context(), s.admin, id)); got.Severity != "CRITICAL" || got.Assignee.Email != s.driver.Email {
		t.Errorf("after the rule, the alarm is %+v", got)
	}
}

func TestObserverCanUndoAChange(t *testing.T) {
	s, refusal := newSite(t), errors.New("no")
	s.watch()
	s.Alarms.Observe(func(*db.Tx, alarm.Change) error { return refusal })
	if _, err := s.Alarms.Save(t.Context(), s.admin, s.onBelt("Overheat", "MINOR")); !errors.Is(err, refusal) {
		t.Errorf("the save gives %v", err)
	}
	s.expectEmpty("alarm", "pending_event")
	s.expectTaken(&s.updates)
}

func TestSavesAtOnceMakeOneAlarm(t *testing.T) {
	s := newSite(t)
	var savers sync.WaitGroup
	for range 8 {
		savers.Go(func() { must(s.Alarms.Save(t.Context(), s.admin, s.onBelt("Overheat", "MINOR"))) })
	}
	savers.Wait()
	s.expectUnder(s.belt.ID, "Overheat")
}

func TestPropagationAlongRelations(t *testing.T) {
	s := newSite(t)
	addAsset := func(name string) model.EntityID {
		return model.EntityID{EntityType: auth.TypeAsset, ID: must(s.Entities.Assets.Save(t.Context(), s.admin, entity.Asset{Name: name})).ID}
	}
	line, hall, late, wanted := addAsset("line"), addAsset("hall"), addAsset("late"), s.onBelt("Any", "MINOR")
	relate := func(from model.EntityID, relationType string, to model.EntityID) {
		must(s.Relations.Save(t.Context(), s.admin, relation.Relation{From: from, Type: relationType, To: to}))
	}
	relate(line, "Manages", wanted.Originator)
	relate(hall, "Contains", line)
	relate(wanted.Originator, "Feeds", hall) // a cycle
	wanted.Propagate = true
	s.save(wanted)
	wanted.Type, wanted.PropagateRelationTypes = "Contained", []string{"Contains"}
	s.save(wanted)
	s.expectUnder(s.belt.ID, "Any", "Contained")
	s.expectUnder(line.ID, "Any")
	s.expectUnder(hall.ID, "Any", "Contained")

	relate(late, "Contains", hall)
	s.save(wanted)
	s.expectUnder(late.ID)
	wanted.PropagateRelationTypes, wanted.PropagateToTenant = nil, true
	s.save(wanted)
	s.expectUnder(late.ID, "Contained")
	s.expectUnder(s.admin.TenantID, "Contained")
	wanted.Propagate = false
	s.save(wanted)
	s.expectUnder(hall.ID, "Any")

	s.Check(s.Entities.Assets.Delete(t.Context(), s.admin, hall.ID))
	s.expectUnder(hall.ID)
	s.expectUnder(line.ID, "Any")
}

// BenchmarkDraft times one change of a rule, in commits of 200.
func BenchmarkDraft(b *testing.B) {
	for name, edits := range map[string][]func(*model.Alarm){"flapping": {breach, calm}, "prolonging": {breach}} {
		b.Run(name, func(b *testing.B) {
			const changes = 200
			s := newSite(b)
			for b.Loop() {
				s.Check(s.apply(s.draft(slices.Repeat(edits, changes/len(edits))...)))
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*changes), "µs/change")
		})
	}
}
