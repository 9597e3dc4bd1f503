package alarm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// Alarm is an alarm as ThingsBoard writes it, and the traces that raised and cleared it.
type Alarm struct {
	ID           *model.EntityID `json:"id" doc:"Leave it out to raise an alarm, or to update the active one of this originator and type."`
	CreatedTime  int64           `json:"createdTime"`
	TenantID     *model.EntityID `json:"tenantId" doc:"Always the caller's."`
	CustomerID   *model.EntityID `json:"customerId" doc:"Always the originator's. A customer user must state it."`
	Name         string          `json:"name" doc:"The type again."`
	Type         string          `json:"type" required:"true"`
	Originator   model.EntityID  `json:"originator" required:"true"`
	Severity     model.Severity  `json:"severity" required:"true" doc:"CRITICAL, MAJOR, MINOR, WARNING or INDETERMINATE."`
	Status       string          `json:"status" doc:"Follows from acknowledged and cleared."`
	Acknowledged bool            `json:"acknowledged" doc:"In a save, false undoes nothing."`
	Cleared      bool            `json:"cleared" doc:"In a save, false undoes nothing."`
	AssigneeID   *model.EntityID `json:"assigneeId" doc:"A save without it unassigns."`
	StartTs      int64           `json:"startTs" doc:"Default: now."`
	EndTs        int64           `json:"endTs" doc:"Default: startTs."`
	AckTs        int64           `json:"ackTs"`
	ClearTs      int64           `json:"clearTs"`
	AssignTs     int64           `json:"assignTs"`
	Details      json.RawMessage `json:"details"`
	model.Propagation
	TraceID      string `json:"traceId" doc:"Empty unless a report raised the alarm."`
	ClearTraceID string `json:"clearTraceId,omitempty"`
}

// Info is ThingsBoard's AlarmInfo: an alarm with the names of those it concerns.
type Info struct {
	Alarm
	OriginatorName        string    `json:"originatorName"`
	OriginatorLabel       string    `json:"originatorLabel"`
	OriginatorDisplayName string    `json:"originatorDisplayName"`
	Assignee              *Assignee `json:"assignee"`
}

// Assignee is the user who is to see to an alarm.
type Assignee struct {
	ID        *model.EntityID `json:"id"`
	FirstName *string         `json:"firstName"`
	LastName  *string         `json:"lastName"`
	Email     string          `json:"email"`
}

func toJSON(a *model.Alarm) Alarm {
	propagation := a.Propagation
	propagation.PropagateRelationTypes = append([]string{}, propagation.PropagateRelationTypes...)
	return Alarm{
		ID: model.IDOf(auth.TypeAlarm, a.ID), CreatedTime: a.CreatedTime,
		TenantID: model.IDOf(auth.TypeTenant, a.TenantID), CustomerID: model.IDOf(auth.TypeCustomer, a.CustomerID),
		Name: a.Type, Type: a.Type, Originator: originatorID(a), Severity: a.Severity,
		Status: a.Status(), Acknowledged: a.Acknowledged, Cleared: a.Cleared, AssigneeID: model.IDOf(auth.TypeUser, a.AssigneeID),
		StartTs: a.StartTs, EndTs: a.EndTs, AckTs: a.AckTs, ClearTs: a.ClearTs, AssignTs: a.AssignTs,
		Details: a.Details, Propagation: propagation, TraceID: a.TraceID, ClearTraceID: a.ClearTraceID,
	}
}

// describe gives the Info of an alarm whose originator is at hand.
func (s *Service) describe(tx *db.Tx, originator auth.Subject, alarm *model.Alarm) (Info, error) {
	infos, err := s.infos(tx.DB, []model.Alarm{*alarm}, map[uuid.UUID]auth.Subject{originator.ID: originator})
	if err != nil {
		return Info{}, err
	}
	return infos[0], nil
}

// describeAll makes a few queries, however many alarms there are.
func (s *Service) describeAll(ctx context.Context, alarms []model.Alarm) ([]Info, error) {
	ids := make([]model.EntityID, len(alarms))
	for i := range alarms {
		ids[i] = originatorID(&alarms[i])
	}
	originators, err := s.entities.Subjects(ctx, ids)
	if err != nil {
		return nil, err
	}
	return s.infos(s.db.Read(ctx), alarms, originators)
}

func (s *Service) infos(handle *gorm.DB, alarms []model.Alarm, originators map[uuid.UUID]auth.Subject) ([]Info, error) {
	labels, err := s.labelsOf(handle, originators)
	if err != nil {
		return nil, err
	}
	assignees, err := usersOf(handle, alarms, func(a *model.Alarm) uuid.UUID { return a.AssigneeID })
	if err != nil {
		return nil, err
	}
	infos := make([]Info, len(alarms))
	for i := range alarms {
		alarm := &alarms[i]
		name, label := originators[alarm.OriginatorID].Name, labels[alarm.OriginatorID]
		infos[i] = Info{Alarm: toJSON(alarm), OriginatorName: name, OriginatorLabel: label, OriginatorDisplayName: cmp.Or(label, name)}
		if user, found := assignees[alarm.AssigneeID]; found {
			infos[i].Assignee = &Assignee{ID: infos[i].AssigneeID, FirstName: user.FirstName, LastName: user.LastName, Email: user.Email}
		}
	}
	return infos, nil
}

// labelsOf gives the labels of devices and assets. Nothing else has one.
func (s *Service) labelsOf(handle *gorm.DB, originators map[uuid.UUID]auth.Subject) (map[uuid.UUID]string, error) {
	labels := map[uuid.UUID]string{}
	var assets []uuid.UUID
	for id, originator := range originators {
		if originator.Type == auth.TypeAsset {
			assets = append(assets, id)
		} else if s.entities != nil {
			if device := s.entities.Directory.Device(id); device != nil {
				labels[id] = device.Label
			}
		}
	}
	type labelled struct {
		ID    uuid.UUID
		Label string
	}
	found, err := rowsByID[labelled](handle, "asset", assets)
	for _, asset := range found {
		labels[asset.ID] = asset.Label
	}
	return labels, err
}

// usersOf reads the users that items refer to, as far as they still exist.
func usersOf[T any](handle *gorm.DB, items []T, userOf func(*T) uuid.UUID) (map[uuid.UUID]auth.User, error) {
	wanted := map[uuid.UUID]bool{}
	for i := range items {
		wanted[userOf(&items[i])] = true
	}
	delete(wanted, uuid.Nil)
	found, err := rowsByID[auth.User](handle, auth.User{}.TableName(), slices.Collect(maps.Keys(wanted)))
	users := make(map[uuid.UUID]auth.User, len(found))
	for _, user := range found {
		users[user.ID] = user
	}
	return users, err
}

func rowsByID[T any](handle *gorm.DB, table string, ids []uuid.UUID) (rows []T, _ error) {
	const idsPerQuery = 500
	for batch := range slices.Chunk(ids, idsPerQuery) {
		var found []T
		if err := handle.Table(table).Where("id IN ?", batch).Find(&found).Error; err != nil {
			return nil, fmt.Errorf("read names from %s: %w", table, err)
		}
		rows = append(rows, found...)
	}
	return rows, nil
}
