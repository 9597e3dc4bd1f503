package mqtt

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
)

const (
	// upsertSession does nothing for a device that has been deleted.
	upsertSession = `INSERT INTO mqtt_session (device_id, client, lifetime, subscriptions)
		SELECT id, ?, CAST(? AS BIGINT), ? FROM device WHERE id = ?
		ON CONFLICT (device_id, client) DO UPDATE SET lifetime = excluded.lifetime, subscriptions = excluded.subscriptions`
	deleteSession = "DELETE FROM mqtt_session WHERE device_id = ? AND client = ?"
)

// sessionTable is the sessionStore in the database.
type sessionTable struct{ database db.DB }

type subscriptionJSON struct {
	Filter string `json:"filter"`
	QoS    byte   `json:"qos"`
}

func (t sessionTable) load(ctx context.Context) (map[sessionKey]sessionState, error) {
	var rows []struct {
		DeviceID      uuid.UUID
		Client        string
		Lifetime      int64
		Subscriptions string
	}
	if err := t.database.Read(ctx).Table("mqtt_session").Find(&rows).Error; err != nil {
		return nil, err
	}
	stored := make(map[sessionKey]sessionState, len(rows))
	for _, row := range rows {
		held, err := decodeSubscriptions(row.Subscriptions)
		if err != nil {
			return nil, fmt.Errorf("read the subscriptions of device %s: %w", row.DeviceID, err)
		}
		stored[sessionKey{row.DeviceID, row.Client}] = sessionState{time.Duration(row.Lifetime) * time.Second, held}
	}
	return stored, nil
}

func (t sessionTable) save(ctx context.Context, changes map[sessionKey]sessionState) error {
	return t.database.WriteBehind(ctx, func(tx *db.Tx) (err error) {
		for key, state := range changes {
			if state.lifetime == 0 {
				_, err = tx.Run(deleteSession, key.device.String(), key.client)
			} else {
				_, err = tx.Run(upsertSession, key.client, int64(state.lifetime/time.Second), encodeSubscriptions(state.subscriptions), key.device.String())
			}
			if err != nil {
				return fmt.Errorf("write a session of device %s: %w", key.device, err)
			}
		}
		return nil
	})
}

func encodeSubscriptions(held subscriptions) string {
	list := make([]subscriptionJSON, len(held))
	for i, one := range held {
		list[i] = subscriptionJSON{one.filter, one.qos}
	}
	text, _ := json.Marshal(list) // it has only strings and numbers
	return string(text)
}

func decodeSubscriptions(text string) (subscriptions, error) {
	var list []subscriptionJSON
	if err := json.Unmarshal([]byte(text), &list); err != nil {
		return nil, err
	}
	held := make(subscriptions, len(list))
	for i, one := range list {
		held[i], _ = subscriptionTo(one.Filter)
		held[i].qos = one.QoS
	}
	return held, nil
}
