package alarm

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// Get reads one alarm.
func (s *Service) Get(ctx context.Context, caller auth.Caller, id uuid.UUID) (Info, error) {
	alarm, err := find(s.db.Read(ctx), caller, auth.Read, id)
	if err != nil {
		return Info{}, err
	}
	infos, err := s.describeAll(ctx, []model.Alarm{alarm})
	if err != nil {
		return Info{}, err
	}
	return infos[0], nil
}

// Acknowledge marks an alarm as seen.
func (s *Service) Acknowledge(ctx context.Context, caller auth.Caller, id uuid.UUID) (Info, error) {
	return s.change(ctx, caller, id, func(_ *db.Tx, alarm *model.Alarm) error {
		if alarm.Acknowledged {
			return model.Invalidf("Alarm was already acknowledged!")
		}
		acknowledge(alarm)
		return nil
	})
}

func acknowledge(alarm *model.Alarm) { alarm.Acknowledged, alarm.AckTs = true, time.Now().UnixMilli() }

// Clear ends an alarm. The next breach raises a new one.
func (s *Service) Clear(ctx context.Context, caller auth.Caller, id uuid.UUID) (Info, error) {
	return s.change(ctx, caller, id, func(_ *db.Tx, alarm *model.Alarm) error {
		if alarm.Cleared {
			return model.Invalidf("Alarm was already cleared!")
		}
		end(alarm)
		return nil
	})
}

func end(alarm *model.Alarm) { alarm.Cleared, alarm.ClearTs = true, time.Now().UnixMilli() }

// Assign gives an alarm to a user who may read it.
func (s *Service) Assign(ctx context.Context, caller auth.Caller, id, user uuid.UUID) (Info, error) {
	return s.change(ctx, caller, id, func(tx *db.Tx, alarm *model.Alarm) error {
		if user != uuid.Nil && user == alarm.AssigneeID {
			return model.Invalidf("Alarm was already assigned to this user!")
		}
		return s.assign(tx, caller, alarm, user)
	})
}

func (s *Service) assign(tx *db.Tx, caller auth.Caller, alarm *model.Alarm, id uuid.UUID) error {
	user, err := s.entities.SubjectIn(tx.DB, caller, auth.Read, model.EntityID{EntityType: auth.TypeUser, ID: id})
	if err != nil {
		return err
	}
	if !mayRead(user.TenantID, user.CustomerID, alarm) {
		return model.Invalidf("assigneeId: %s may not read this alarm; choose an administrator or a user of the alarm's customer", user.Name)
	}
	alarm.AssigneeID, alarm.AssignTs = id, time.Now().UnixMilli()
	return nil
}

// mayRead tells whether a user of this tenant and customer may read an alarm.
func mayRead(tenant, customer uuid.UUID, alarm *model.Alarm) bool {
	user := auth.Caller{TenantID: tenant, CustomerID: customer, Authority: auth.CustomerUser}
	if customer == uuid.Nil {
		user.Authority = auth.TenantAdmin
	}
	return user.Check(auth.Read, subject(alarm)) == nil
}

// Unassign takes an alarm from its assignee.
func (s *Service) Unassign(ctx context.Context, caller auth.Caller, id uuid.UUID) (Info, error) {
	return s.change(ctx, caller, id, func(_ *db.Tx, alarm *model.Alarm) error {
		if alarm.AssigneeID == uuid.Nil {
			return model.Invalidf("Alarm was already unassigned!")
		}
		unassign(alarm)
		return nil
	})
}

func unassign(alarm *model.Alarm) { alarm.AssigneeID, alarm.AssignTs = uuid.Nil, 0 }

// Delete removes an alarm and its comments.
func (s *Service) Delete(ctx context.Context, caller auth.Caller, id uuid.UUID) error {
	return s.write(ctx, caller, auth.Delete, id, s.remove)
}

func (s *Service) change(ctx context.Context, caller auth.Caller, id uuid.UUID, edit func(*db.Tx, *model.Alarm) error) (info Info, err error) {
	err = s.write(ctx, caller, auth.Write, id, func(tx *db.Tx, by origin, alarm model.Alarm) error {
		r := revision{before: &alarm, after: alarm}
		if err := edit(tx, &r.after); err != nil {
			return err
		}
		info, err = s.commit(tx, by, r)
		return err
	})
	return info, err
}

// write runs body in a transaction, if the caller may do op to the alarm.
func (s *Service) write(ctx context.Context, caller auth.Caller, op auth.Operation, id uuid.UUID, body func(*db.Tx, origin, model.Alarm) error) error {
	return s.db.Write(ctx, func(tx *db.Tx) error {
		alarm, err := find(tx.DB, caller, op, id)
		if err != nil {
			return err
		}
		originator, _, err := s.originatorOf(tx, &alarm)
		if err != nil {
			return err
		}
		return body(tx, origin{Caller: caller, originator: originator}, alarm)
	})
}
