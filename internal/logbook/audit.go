package logbook

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// maxActionTypes is well above the number that exist.
const maxActionTypes = 100

// AuditLog is an entry that package audit has recorded.
type AuditLog struct {
	ID                   uuid.UUID
	CreatedTime          int64
	TenantID             uuid.UUID
	CustomerID           uuid.UUID
	EntityType           string
	EntityID             uuid.UUID
	EntityName           string
	UserID               uuid.UUID
	UserName             string
	ActionType           string
	ActionData           string // JSON
	ActionStatus         string
	ActionFailureDetails string
}

// AuditQuery narrows the audit log. A field that is left out matches any entry.
type AuditQuery struct {
	Period
	// These need not exist any longer.
	Customer, User, Entity *model.EntityID
	ActionTypes            []string
}

var auditListing = db.Listing{
	Sort: map[string]string{
		"createdTime": "created_time", "entityType": "entity_type", "entityName": "entity_name",
		"userName": "user_name", "actionType": "action_type", "actionStatus": "action_status",
	},
	Search: []string{"entity_type", "entity_name", "user_name", "action_type", "action_status"},
}

// Audit reads a page of the audit log of the caller's tenant.
func (s *Service) Audit(ctx context.Context, caller auth.Caller, q AuditQuery, link db.PageLink) (db.Page[AuditLog], error) {
	if err := caller.Check(auth.Read, auth.Subject{Type: "AUDIT_LOG", TenantID: caller.TenantID}); err != nil {
		return db.Page[AuditLog]{}, err
	}
	if len(q.ActionTypes) > maxActionTypes {
		return db.Page[AuditLog]{}, model.Invalidf("actionTypes names more than %d types", maxActionTypes)
	}
	query := q.narrow(s.sources.DB.Read(ctx).Where("tenant_id = ?", caller.TenantID))
	if q.Customer != nil {
		query = query.Where("customer_id = ?", q.Customer.UUID())
	}
	if q.User != nil {
		query = query.Where("user_id = ?", q.User.UUID())
	}
	if q.Entity != nil {
		query = query.Where("entity_id = ? AND entity_type = ?", q.Entity.ID, q.Entity.EntityType)
	}
	if len(q.ActionTypes) > 0 {
		query = query.Where("action_type IN ?", q.ActionTypes)
	}
	return db.Paginate[AuditLog](query, link, auditListing)
}
