package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

func (s *server) alarmRoutes() {
	handle(s, get("/api/alarms", tenantUsers, "List alarms"), s.listAlarms)
	handle(s, get("/api/alarm/DEVICE/{id}", tenantUsers, "List a device's alarms"), s.listDeviceAlarms)
	handle(s, get("/api/alarm/{id}", tenantUsers, "Read an alarm"), s.withAlarm((*alarm.Service).Get))
	handle(s, post("/api/alarm/{id}/ack", tenantUsers, "Acknowledge an alarm"), s.withAlarm((*alarm.Service).Acknowledge))
	handle(s, post("/api/alarm/{id}/clear", tenantUsers, "Clear an alarm"), s.withAlarm((*alarm.Service).Clear))
}

// alarmJSON is ThingsBoard's AlarmInfo, and the traces that raised and cleared it.
type alarmJSON struct {
	ID           *model.EntityID `json:"id"`
	CreatedTime  int64           `json:"createdTime"`
	TenantID     *model.EntityID `json:"tenantId"`
	CustomerID   *model.EntityID `json:"customerId"`
	Name         string          `json:"name"`
	Type         string          `json:"type"`
	Originator   *model.EntityID `json:"originator"`
	Severity     model.Severity  `json:"severity"`
	Status       string          `json:"status"`
	Acknowledged bool            `json:"acknowledged"`
	Cleared      bool            `json:"cleared"`
	AssigneeID   *model.EntityID `json:"assigneeId"`
	StartTs      int64           `json:"startTs"`
	EndTs        int64           `json:"endTs"`
	AckTs        int64           `json:"ackTs"`
	ClearTs      int64           `json:"clearTs"`
	AssignTs     int64           `json:"assignTs"`
	Details      json.RawMessage `json:"details"`
	model.Propagation
	OriginatorName        string `json:"originatorName"`
	OriginatorLabel       string `json:"originatorLabel"`
	OriginatorDisplayName string `json:"originatorDisplayName"`
	TraceID               string `json:"traceId"`
	ClearTraceID          string `json:"clearTraceId,omitempty"`
}

func (s *server) alarmToJSON(a model.Alarm) alarmJSON {
	device := cmp.Or(s.Entities.Directory.Device(a.OriginatorID), &model.Device{})
	a.Propagation.PropagateRelationTypes = append([]string{}, a.Propagation.PropagateRelationTypes...)
	return alarmJSON{
		ID: model.IDOf(auth.TypeAlarm, a.ID), CreatedTime: a.CreatedTime,
		TenantID: model.IDOf(auth.TypeTenant, a.TenantID), CustomerID: model.IDOf(auth.TypeCustomer, a.CustomerID),
		Name: a.Type, Type: a.Type, Originator: model.IDOf(a.OriginatorType, a.OriginatorID),
		Severity: a.Severity, Status: a.Status(), Acknowledged: a.Acknowledged, Cleared: a.Cleared,
		StartTs: a.StartTs, EndTs: a.EndTs, AckTs: a.AckTs, ClearTs: a.ClearTs, Details: a.Details, Propagation: a.Propagation,
		OriginatorName: device.Name, OriginatorLabel: device.Label, OriginatorDisplayName: cmp.Or(device.Label, device.Name),
		TraceID: a.TraceID, ClearTraceID: a.ClearTraceID,
	}
}

func (s *server) withAlarm(call func(*alarm.Service, context.Context, auth.Caller, uuid.UUID) (model.Alarm, error),
) func(context.Context, *IDPath) (alarmJSON, error) {
	return func(ctx context.Context, in *IDPath) (alarmJSON, error) {
		found, err := call(s.Alarms, ctx, callerOf(ctx), in.ID)
		return s.alarmToJSON(found), err
	}
}

// AlarmQuery is the input of a list of alarms.
type AlarmQuery struct {
	PageQuery
	SearchStatus string `query:"searchStatus" doc:"ANY, ACTIVE, CLEARED, ACK or UNACK."`
	Status       string `query:"status" doc:"ACTIVE_UNACK, ACTIVE_ACK, CLEARED_UNACK or CLEARED_ACK."`
	StartTime    int64  `query:"startTime" doc:"Earliest createdTime."`
	EndTime      int64  `query:"endTime" doc:"Latest createdTime."`
}

func (s *server) listAlarms(ctx context.Context, in *AlarmQuery) (db.Page[alarmJSON], error) {
	return s.alarmsOf(ctx, uuid.Nil, in)
}

type deviceAlarmsInput struct {
	IDPath
	AlarmQuery
}

func (s *server) listDeviceAlarms(ctx context.Context, in *deviceAlarmsInput) (db.Page[alarmJSON], error) {
	if _, err := s.Entities.DeviceFor(callerOf(ctx), auth.Read, in.ID); err != nil {
		return db.Page[alarmJSON]{}, err
	}
	return s.alarmsOf(ctx, in.ID, &in.AlarmQuery)
}

func (s *server) alarmsOf(ctx context.Context, originator uuid.UUID, in *AlarmQuery) (db.Page[alarmJSON], error) {
	if in.SearchStatus != "" && in.Status != "" {
		return db.Page[alarmJSON]{}, model.Invalidf("give searchStatus or status, not both")
	}
	filter := alarm.Filter{Originator: originator, Status: strings.ToUpper(in.SearchStatus + in.Status), From: in.StartTime, To: in.EndTime}
	page, err := s.Alarms.List(ctx, callerOf(ctx), filter, in.link())
	return db.MapPage(page, s.alarmToJSON), err
}
