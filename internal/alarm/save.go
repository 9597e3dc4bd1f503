package alarm

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

const (
	maxDetailsBytes  = 1 << 20
	maxRelationTypes = 100
)

// Save updates the alarm with the given id. Without an id it updates the
// active alarm of the originator and type, or else raises one.
func (s *Service) Save(ctx context.Context, caller auth.Caller, wanted Alarm) (info Info, err error) {
	if err := wanted.complete(); err != nil {
		return Info{}, err
	}
	if id := wanted.ID.UUID(); id != uuid.Nil {
		return s.change(ctx, caller, id, func(tx *db.Tx, alarm *model.Alarm) error { return s.overwrite(tx, caller, alarm, &wanted) })
	}
	err = s.db.Write(ctx, func(tx *db.Tx) error {
		info, err = s.raise(tx, caller, &wanted)
		return err
	})
	return info, err
}

// complete checks what a save takes from an alarm, and fills in defaults.
func (a *Alarm) complete() error {
	a.StartTs = cmp.Or(a.StartTs, time.Now().UnixMilli())
	a.EndTs = cmp.Or(a.EndTs, a.StartTs)
	switch {
	case a.StartTs < 0:
		return model.Invalidf("startTs is negative: give Unix milliseconds, or 0 for now")
	case a.StartTs > a.EndTs:
		return model.Invalidf("startTs %d is after endTs %d", a.StartTs, a.EndTs)
	case len(a.Details) > maxDetailsBytes:
		return model.Invalidf("details is longer than %d bytes", maxDetailsBytes)
	case len(a.PropagateRelationTypes) > maxRelationTypes:
		return model.Invalidf("propagateRelationTypes has more than %d entries", maxRelationTypes)
	}
	for _, relationType := range a.PropagateRelationTypes {
		if err := entity.CheckName(relationType); err != nil {
			return model.Invalidf("an entry of propagateRelationTypes %v", err)
		}
	}
	if err := entity.CheckName(a.Type); err != nil {
		return model.Invalidf("type %v", err)
	}
	return cmp.Or(checkSeverity(a.Severity), a.compactDetails())
}

// compactDetails gives them the form in which they are read back, so that equal details compare equal.
func (a *Alarm) compactDetails() error {
	details, err := json.Marshal(a.Details)
	if err != nil {
		return model.Invalidf("details is not JSON: %v", err)
	}
	if a.Details = details; string(details) == "null" {
		a.Details = nil
	}
	return nil
}

func checkSeverity(severity model.Severity) error {
	if !slices.Contains(model.Severities, severity) {
		return model.Invalidf("severity %.40q is not one of %v", severity, model.Severities)
	}
	return nil
}

func (s *Service) raise(tx *db.Tx, caller auth.Caller, wanted *Alarm) (Info, error) {
	stated := auth.Subject{Type: auth.TypeAlarm, TenantID: caller.TenantID, CustomerID: wanted.CustomerID.UUID()}
	if err := caller.Check(auth.Create, stated); err != nil {
		return Info{}, model.Forbiddenf("%v A customer user must give their own customerId.", err)
	}
	originator, err := s.entities.SubjectIn(tx.DB, caller, auth.Read, wanted.Originator)
	if err != nil {
		return Info{}, err
	}
	active, err := findAll(tx.Where("originator_id = ? AND type = ? AND NOT cleared", originator.ID, wanted.Type))
	if err != nil {
		return Info{}, err
	}
	r := revision{after: model.Alarm{
		TenantID: originator.TenantID, CustomerID: originator.CustomerID, OriginatorType: originator.Type, OriginatorID: originator.ID, Type: wanted.Type,
	}}
	if len(active) > 0 {
		r = revision{before: &active[0], after: active[0]}
	} else {
		r.after.ID, r.after.CreatedTime = model.NewID()
	}
	if err := s.overwrite(tx, caller, &r.after, wanted); err != nil {
		return Info{}, err
	}
	return s.commit(tx, origin{Caller: caller, originator: originator}, r)
}

func (s *Service) overwrite(tx *db.Tx, caller auth.Caller, alarm *model.Alarm, wanted *Alarm) error {
	if wanted.Type != alarm.Type || wanted.Originator.ID != alarm.OriginatorID {
		return model.Invalidf("type and originator cannot be changed: leave out id to raise another alarm")
	}
	if customer := wanted.CustomerID.UUID(); customer != uuid.Nil && customer != alarm.CustomerID {
		return model.Invalidf("customerId %s is not the originator's customer", customer)
	}
	alarm.Severity, alarm.StartTs, alarm.EndTs = wanted.Severity, wanted.StartTs, wanted.EndTs
	alarm.Details, alarm.Propagation = wanted.Details, wanted.Propagation
	if wanted.Acknowledged && !alarm.Acknowledged {
		acknowledge(alarm)
	}
	if wanted.Cleared && !alarm.Cleared {
		end(alarm)
	}
	switch assignee := wanted.AssigneeID.UUID(); assignee {
	case alarm.AssigneeID:
	case uuid.Nil:
		unassign(alarm)
	default:
		return s.assign(tx, caller, alarm, assignee)
	}
	return nil
}
