// Package audit records who changed what, in the transaction of the change.
package audit

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
)

// ThingsBoard's names for actions. Its clients refuse a name they do not know.
const (
	Added              = "ADDED"
	Updated            = "UPDATED"
	Deleted            = "DELETED"
	CredentialsUpdated = "CREDENTIALS_UPDATED"
)

// Entry is one change that succeeded.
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
}

const insert = `INSERT INTO audit_log (id, created_time, tenant_id, customer_id, entity_type, entity_id, entity_name,
	user_id, user_name, action_type, action_data, action_status, action_failure_details)
	VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'SUCCESS', '')`

// Record adds entry to the log; it commits or rolls back with the rest of tx.
func Record(tx *db.Tx, entry Entry) error {
	data, err := json.Marshal(entry.Data)
	if err == nil {
		_, err = tx.Run(insert, uuid.Must(uuid.NewV7()).String(), time.Now().UnixMilli(),
			entry.TenantID.String(), entry.CustomerID.String(), entry.EntityType, entry.EntityID.String(), storable(entry.EntityName),
			entry.UserID.String(), storable(entry.UserName), entry.Action, storable(string(data)))
	}
	if err != nil {
		return fmt.Errorf("audit %s of %s %s: %w", entry.Action, entry.EntityType, entry.EntityID, err)
	}
	return nil
}

// storable mends text rather than let the log refuse the change it describes.
func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}
