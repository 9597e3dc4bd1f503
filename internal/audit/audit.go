// Package audit records who changed what, in the transaction of the change.
package audit

import (
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/internal/model"
)

// Entry is one change, or one try that failed.
type Entry struct {
	TenantID   uuid.UUID
	CustomerID uuid.UUID // the entity's customer, if it has one
	UserID     uuid.UUID
	UserName   string
	EntityType string
	EntityID   uuid.UUID
	EntityName string
	Action     string
	// Data is stored as JSON. It must hold no password or token.
	Data any
	// Failure says why the action did not happen, if it did not.
	Failure string
	// LaneKey is that of a device.
	LaneKey uint32

	message  any
	metadata map[string]string
}

// Telling has the entry emit its action's event, with message as the data.
func (e Entry) Telling(message any, metadata map[string]string) Entry {
	e.message, e.metadata = message, metadata
	return e
}

const insert = `INSERT INTO audit_log (id, created_time, tenant_id, customer_id, entity_type, entity_id, entity_name,
	user_id, user_name, action_type, action_data, action_status, action_failure_details)
	VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`

// Record adds entry to the log; it commits or rolls back with the rest of tx.
func Record(tx *db.Tx, entry Entry) error {
	status := "SUCCESS"
	if entry.Failure != "" {
		status = "FAILURE"
	}
	data, err := json.Marshal(entry.Data)
	if err == nil {
		_, err = tx.Run(insert, uuid.Must(uuid.NewV7()).String(), time.Now().UnixMilli(),
			entry.TenantID.String(), entry.CustomerID.String(), entry.EntityType, entry.EntityID.String(), db.MakeStorable(entry.EntityName),
			entry.UserID.String(), db.MakeStorable(entry.UserName), entry.Action, db.MakeStorable(string(data)), status, db.MakeStorable(entry.Failure))
	}
	if err != nil {
		return fmt.Errorf("audit %s of %s %s: %w", entry.Action, entry.EntityType, entry.EntityID, err)
	}
	return entry.emit(tx)
}

func (e Entry) emit(tx *db.Tx) error {
	eventType := eventTypes[e.Action]
	// The system's own entities have no tenant whose rules could hear of them.
	if e.message == nil || eventType == "" || e.TenantID == uuid.Nil {
		return nil
	}
	metadata := map[string]string{"userId": model.OrNobody(e.UserID).String(), "userName": e.UserName, "entityName": e.EntityName, "entityType": e.EntityType}
	if e.CustomerID != uuid.Nil {
		metadata["customerId"] = e.CustomerID.String()
	}
	maps.Copy(metadata, e.metadata)
	return event.Emit(tx, event.Event{
		Type: eventType, TenantID: e.TenantID, CustomerID: e.CustomerID,
		OriginatorType: e.EntityType, OriginatorID: e.EntityID, LaneKey: e.LaneKey, Metadata: metadata,
	}, e.message)
}
