package rest

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/millrace/millrace/internal/action"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/logbook"
	"github.com/millrace/millrace/internal/model"
)

// unknownToClients are the entity types for which ThingsBoard's client refuses an id.
var unknownToClients = []string{auth.TypeAPIKey, action.EntityType, "WORKFLOW"}

func (s *server) logbookRoutes() {
	handle(s, get("/api/audit/logs", tenantAdmins, "Read the audit log"), s.readAudit)
	handle(s, get("/api/audit/logs/customer/{id}", tenantAdmins, "Read the audit log of a customer's entities"), s.readCustomerAudit)
	handle(s, get("/api/audit/logs/user/{id}", tenantAdmins, "Read the audit log of what a user did"), s.readUserAudit)
	handle(s, get("/api/audit/logs/entity/{entityType}/{id}", tenantAdmins, "Read the audit log of an entity"), s.readEntityAudit)

	const events = "/api/events/{entityType}/{id}"
	handle(s, get(events, anyUser, "List an entity's lifecycle events"), s.listLifecycleEvents)
	handle(s, get(events+"/{eventType}", anyUser, "List an entity's events of one type"), s.listEvents)
	handle(s, post(events, anyUser, "Search an entity's events"), s.searchEvents)
	handle(s, post(events+"/clear", anyUser, "Delete an entity's events"), s.clearEvents)
}

// LogPeriod bounds the entries of a log.
type LogPeriod struct {
	StartTime int64 `query:"startTime" doc:"First Unix millisecond."`
	EndTime   int64 `query:"endTime" doc:"Last Unix millisecond."`
}

// AuditPageQuery is what all the audit log's routes take.
type AuditPageQuery struct {
	PageQuery
	LogPeriod
	ActionTypes []string `query:"actionTypes,explode" doc:"Such as ADDED,DELETED."`
}

type auditByIDInput struct {
	IDPath
	AuditPageQuery
}

type auditByEntityInput struct {
	AnyEntityPath
	AuditPageQuery
}

type auditLogJSON struct {
	ID                   *model.EntityID `json:"id"`
	CreatedTime          int64           `json:"createdTime"`
	TenantID             *model.EntityID `json:"tenantId"`
	CustomerID           *model.EntityID `json:"customerId"`
	EntityID             *model.EntityID `json:"entityId"`
	OwnEntityID          *model.EntityID `json:"millraceEntityId,omitempty" doc:"In place of entityId, for a type that ThingsBoard's client does not know."`
	EntityName           string          `json:"entityName"`
	UserID               *model.EntityID `json:"userId"`
	UserName             string          `json:"userName"`
	ActionType           string          `json:"actionType"`
	ActionData           json.RawMessage `json:"actionData"`
	ActionStatus         string          `json:"actionStatus"`
	ActionFailureDetails string          `json:"actionFailureDetails"`
}

func auditLogToJSON(e logbook.AuditLog) auditLogJSON {
	entry := auditLogJSON{
		ID: model.IDOf("", e.ID), CreatedTime: e.CreatedTime,
		TenantID: model.OwnerID(auth.TypeTenant, e.TenantID), CustomerID: model.OwnerID(auth.TypeCustomer, e.CustomerID),
		EntityID: model.OwnerID(e.EntityType, e.EntityID), EntityName: e.EntityName, UserID: model.OwnerID(auth.TypeUser, e.UserID), UserName: e.UserName,
		ActionType: e.ActionType, ActionData: json.RawMessage(e.ActionData), ActionStatus: e.ActionStatus, ActionFailureDetails: e.ActionFailureDetails,
	}
	if slices.Contains(unknownToClients, e.EntityType) {
		entry.EntityID, entry.OwnEntityID = nil, entry.EntityID
	}
	return entry
}

func (s *server) auditPage(ctx context.Context, in AuditPageQuery, q logbook.AuditQuery) (db.Page[auditLogJSON], error) {
	q.Period = logbook.Period(in.LogPeriod)
	q.ActionTypes = listConstants[string](in.ActionTypes...)
	page, err := s.Logbook.Audit(ctx, callerOf(ctx), q, in.link())
	return db.MapPage(page, auditLogToJSON), err
}

func (s *server) readAudit(ctx context.Context, in *AuditPageQuery) (db.Page[auditLogJSON], error) {
	return s.auditPage(ctx, *in, logbook.AuditQuery{})
}

func (s *server) readCustomerAudit(ctx context.Context, in *auditByIDInput) (db.Page[auditLogJSON], error) {
	return s.auditPage(ctx, in.AuditPageQuery, logbook.AuditQuery{Customer: model.OwnerID(auth.TypeCustomer, in.ID)})
}

func (s *server) readUserAudit(ctx context.Context, in *auditByIDInput) (db.Page[auditLogJSON], error) {
	return s.auditPage(ctx, in.AuditPageQuery, logbook.AuditQuery{User: model.OwnerID(auth.TypeUser, in.ID)})
}

func (s *server) readEntityAudit(ctx context.Context, in *auditByEntityInput) (db.Page[auditLogJSON], error) {
	return s.auditPage(ctx, in.AuditPageQuery, logbook.AuditQuery{Entity: new(in.entity())})
}

// EventPageQuery is what the routes that list events take. They ignore ThingsBoard's tenantId: the entity has one tenant.
type EventPageQuery struct {
	AnyEntityPath
	PageQuery
	LogPeriod
}

type listEventsInput struct {
	EventPageQuery
	EventType string `path:"eventType"`
}

type searchEventsInput struct {
	EventPageQuery
	Body logbook.EventFilter
}

type clearEventsInput struct {
	AnyEntityPath
	LogPeriod
	Body logbook.EventFilter
}

type eventInfoJSON struct {
	ID          *model.EntityID `json:"id"`
	CreatedTime int64           `json:"createdTime"`
	TenantID    *model.EntityID `json:"tenantId"`
	EntityID    *model.EntityID `json:"entityId"`
	Type        string          `json:"type"`
	UID         string          `json:"uid"`
	Body        json.RawMessage `json:"body"`
}

func eventToJSON(e logbook.Event) eventInfoJSON {
	return eventInfoJSON{
		ID: model.IDOf("", e.ID), CreatedTime: e.CreatedTime, TenantID: model.OwnerID(auth.TypeTenant, e.TenantID),
		EntityID: model.IDOf(e.EntityType, e.EntityID), Type: e.Type, UID: e.ID.String(), Body: json.RawMessage(e.Body),
	}
}

func (s *server) searchEvents(ctx context.Context, in *searchEventsInput) (db.Page[eventInfoJSON], error) {
	q := logbook.EventQuery{Entity: in.entity(), Period: logbook.Period(in.LogPeriod), EventFilter: in.Body}
	page, err := s.Logbook.Events(ctx, callerOf(ctx), q, in.link())
	return db.MapPage(page, eventToJSON), err
}

func (s *server) listEvents(ctx context.Context, in *listEventsInput) (db.Page[eventInfoJSON], error) {
	return s.searchEvents(ctx, &searchEventsInput{in.EventPageQuery, logbook.EventFilter{EventType: in.EventType}})
}

func (s *server) listLifecycleEvents(ctx context.Context, in *EventPageQuery) (db.Page[eventInfoJSON], error) {
	return s.listEvents(ctx, &listEventsInput{*in, logbook.Lifecycle})
}

func (s *server) clearEvents(ctx context.Context, in *clearEventsInput) (none, error) {
	return none{}, s.Logbook.ClearEvents(ctx, callerOf(ctx), logbook.EventQuery{Entity: in.entity(), Period: logbook.Period(in.LogPeriod), EventFilter: in.Body})
}
