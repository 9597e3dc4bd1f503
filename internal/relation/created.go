package relation

import (
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
)

// Created leads from a gateway to a device that was registered for it.
const Created = "Created"

// PutCreated relates a gateway to devices of its tenant that tx has created. Their creation is the only event.
func PutCreated(tx *db.Tx, gateway uuid.UUID, devices []uuid.UUID) error {
	from := gateway.String()
	var rows []any
	for _, device := range devices {
		rows = append(rows, from, Common, Created, device.String(), auth.TypeDevice, auth.TypeDevice, int64(1))
	}
	return tx.InsertRows(table, []string{"from_id", "type_group", "type", "to_id", "from_type", "to_type", "version"}, rows)
}
