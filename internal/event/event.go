// Package event carries news of a change to the rules. An event is a row written
// by the transaction that causes it; the originator's lane takes it and deletes it
// in its own commit. So an event is handled once, and no service imports the rules.
package event

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// Topic is announced by each transaction that emits an event.
const Topic = "event"

// Event is a message in the form that ThingsBoard's rule chains take.
type Event struct {
	Seq         int64
	CreatedTime int64
	// Type is a name such as ENTITY_CREATED.
	Type           string
	TenantID       uuid.UUID
	CustomerID     uuid.UUID
	OriginatorType string
	OriginatorID   uuid.UUID
	// LaneKey is a device's own. For other originators Emit derives it from the id.
	LaneKey  uint32
	Metadata map[string]string `gorm:"serializer:json"`
	// Data is JSON.
	Data string
}

// TableName is for GORM.
func (Event) TableName() string { return "pending_event" }

var columns = []string{"created_time", "type", "tenant_id", "customer_id", "originator_type", "originator_id", "lane_key", "metadata", "data"}

// Emit writes e with data as its Data. It commits or rolls back with the rest of tx.
func Emit(tx *db.Tx, e Event, data any) error {
	if e.LaneKey == 0 {
		e.LaneKey = model.LaneKey(e.OriginatorID, "")
	}
	metadata, _ := json.Marshal(e.Metadata) // strings always can be
	document, err := json.Marshal(data)
	if err == nil {
		err = tx.InsertRows(e.TableName(), columns, []any{
			time.Now().UnixMilli(), e.Type, e.TenantID.String(), e.CustomerID.String(), e.OriginatorType, e.OriginatorID.String(),
			int64(e.LaneKey), string(metadata), db.MakeStorable(string(document)),
		})
	}
	if err != nil {
		return fmt.Errorf("emit %s of %s %s: %w", e.Type, e.OriginatorType, e.OriginatorID, err)
	}
	tx.Announce(Topic)
	return nil
}

const ofLane = "lane_key % ? = ?"

// Pending reads the oldest events of one of so many lanes.
func Pending(ctx context.Context, database db.DB, lane, lanes, limit int) (events []Event, _ error) {
	if err := database.Read(ctx).Where(ofLane, lanes, lane).Order("seq").Limit(limit).Find(&events).Error; err != nil {
		return nil, fmt.Errorf("read the events of lane %d: %w", lane, err)
	}
	return events, nil
}

// Done deletes the events of a lane up to and including last.
func Done(lane, lanes int, last Event) db.Change {
	return func(tx *db.Tx) error {
		_, err := tx.Run("DELETE FROM pending_event WHERE "+ofLane+" AND seq <= ?", int64(lanes), int64(lane), last.Seq)
		return err
	}
}
