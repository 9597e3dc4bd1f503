package alarm

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

// revision takes an alarm from one state to the next. before is nil for a new
// alarm, and after has the version that it replaces.
type revision struct {
	before *model.Alarm
	after  model.Alarm
}

// onlyProlongs tells whether nothing changes but the end and the details.
func (r *revision) onlyProlongs() bool {
	was, is := r.before, &r.after
	return was != nil && was.Severity == is.Severity && was.Acknowledged == is.Acknowledged && was.Cleared == is.Cleared &&
		was.AssigneeID == is.AssigneeID && was.StartTs == is.StartTs && samePropagation(was.Propagation, is.Propagation)
}

// origin is who makes a change, and to the alarm of which entity.
type origin struct {
	auth.Caller
	rule       bool
	originator auth.Subject
}

// happening is one thing that a revision does.
type happening struct {
	// action is its name in the audit log.
	action string
	// change is for observers, and note becomes a system comment. Either may be zero.
	change model.AlarmChange
	note   note
}

// commit is the one way in which an alarm is created or changed, be it by a rule or by a person.
func (s *Service) commit(tx *db.Tx, by origin, r revision) (Info, error) {
	alarm, err := s.store(tx, r.after)
	if err != nil {
		return Info{}, err
	}
	if err := s.propagate(tx, r.before, alarm); err != nil {
		return Info{}, err
	}
	info, err := s.describe(tx, by.originator, alarm)
	if err != nil {
		return Info{}, err
	}
	for _, h := range r.happenings(by, &info) {
		if err := s.announce(tx, by, h, alarm, &info); err != nil {
			return Info{}, err
		}
	}
	s.publish(tx, alarm, false)
	return info, nil
}

func (r *revision) happenings(by origin, info *Info) (all []happening) {
	was, is := cmp.Or(r.before, &model.Alarm{}), &r.after
	switch {
	case r.before == nil:
		all = append(all, happening{action: audit.Added, change: model.AlarmRaised})
	case was.Severity != is.Severity:
		all = append(all, r.severityChange())
	case was.StartTs != is.StartTs || !samePropagation(was.Propagation, is.Propagation),
		!by.rule && (was.EndTs != is.EndTs || !bytes.Equal(was.Details, is.Details)):
		all = append(all, happening{action: audit.Updated})
	}
	if is.Acknowledged && !was.Acknowledged {
		all = append(all, happening{audit.AlarmAcknowledged, model.AlarmAcknowledged, by.did("ACKED_BY_USER", "Alarm was acknowledged")})
	}
	switch {
	case is.AssigneeID == was.AssigneeID:
	case info.Assignee == nil:
		all = append(all, happening{action: audit.AlarmUnassigned, note: by.did("UNASSIGNED_BY_USER", "Alarm was unassigned")})
	default:
		all = append(all, happening{action: audit.AlarmAssigned, note: by.did("ASSIGNED_TO_USER", "Alarm was assigned to "+info.Assignee.Email)})
	}
	if is.Cleared && !was.Cleared {
		all = append(all, happening{audit.AlarmCleared, model.AlarmCleared, by.did("CLEARED_BY_USER", "Alarm was cleared")})
	}
	return all
}

func (r *revision) severityChange() happening {
	from, to := r.before.Severity, r.after.Severity
	h := happening{action: audit.Updated, note: note{Subtype: "SEVERITY_CHANGED", Text: fmt.Sprintf("Alarm severity was updated from %s to %s", from, to)}}
	// Nothing would ever switch off a siren that a cleared alarm had started.
	if !r.before.Cleared && slices.Index(model.Severities, to) < slices.Index(model.Severities, from) {
		h.change = model.AlarmEscalated
	}
	return h
}

// did says who did something. Rules leave no such note.
func (o origin) did(subtype, what string) note {
	if o.rule {
		return note{}
	}
	return note{Subtype: subtype, Text: what + " by user " + o.Email}
}

// announce tells the alarm's comments, the observers, the audit log and the rule chains.
func (s *Service) announce(tx *db.Tx, by origin, h happening, alarm *model.Alarm, info *Info) error {
	if h.note != (note{}) {
		if err := addNote(tx, alarm, h.note); err != nil {
			return err
		}
	}
	if h.change != "" {
		change := Change{AlarmEvent: model.AlarmEvent{Change: h.change, Alarm: *alarm}, Originator: by.originator, ByRule: by.rule}
		for _, observe := range s.observers {
			if err := observe(tx, change); err != nil {
				return err
			}
		}
	}
	return by.record(tx, h.action, info, nil)
}

// entityEvents has the actions whose event goes by another name.
var entityEvents = map[string]string{audit.Added: "ENTITY_CREATED", audit.Updated: "ENTITY_UPDATED"}

// record files an action under the originator and the alarm's name, as ThingsBoard
// does. What a rule does has its trace, and stays out of the audit log.
func (o origin) record(tx *db.Tx, action string, info *Info, metadata map[string]string) error {
	about := o.originator
	about.Name, about.TenantID, about.CustomerID = info.Name, info.TenantID.UUID(), info.CustomerID.UUID()
	if !o.rule {
		data := map[string]any{"entity": info}
		for name, value := range metadata {
			data[name] = value
		}
		return audit.Record(tx, o.Did(action, about, data).Telling(info, metadata))
	}
	return event.Emit(tx, event.Event{
		Type: cmp.Or(entityEvents[action], action), TenantID: about.TenantID, CustomerID: about.CustomerID,
		OriginatorType: about.Type, OriginatorID: about.ID, LaneKey: about.LaneKey,
		Metadata: map[string]string{"entityName": about.Name, "entityType": about.Type},
	}, info)
}

func topicOf(tenant uuid.UUID) live.Topic { return live.Topic{Kind: live.Alarms, ID: tenant} }

func (s *Service) publish(tx *db.Tx, alarm *model.Alarm, deleted bool) {
	tx.AfterCommit(func() {
		s.live.Publish(live.Update{Topic: topicOf(alarm.TenantID), Alarm: alarm, AlarmDeleted: deleted})
	})
}

// remove is the way in which an alarm is deleted. Its comments and propagation go with its row.
func (s *Service) remove(tx *db.Tx, by origin, alarm model.Alarm) error {
	info, err := s.describe(tx, by.originator, &alarm)
	if err != nil {
		return err
	}
	if _, err := tx.Run("DELETE FROM alarm WHERE id = ?", alarm.ID.String()); err != nil {
		return fmt.Errorf("delete alarm %s: %w", alarm.ID, err)
	}
	h, ended := happening{action: audit.AlarmDeleted}, alarm
	if !alarm.Cleared {
		h.change = model.AlarmCleared
		end(&ended)
	}
	tx.AfterCommit(func() { s.remember(&ended) })
	s.publish(tx, &alarm, true)
	return s.announce(tx, by, h, &ended, &info)
}
