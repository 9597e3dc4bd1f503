package entity

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
)

const lastGatewayMember = "lastConnectedGateway"

// SetLastGateways records, by device, the gateway that has connected it: many to a transaction, and
// with no audit entry or event. It passes over devices that have gone.
func (s *Service) SetLastGateways(ctx context.Context, gateways map[uuid.UUID]uuid.UUID) error {
	for batch := range slices.Chunk(slices.Collect(maps.Keys(gateways)), batchSize) {
		err := s.db.WriteBehind(ctx, func(tx *db.Tx) error {
			devices, err := s.Devices.find(tx.Where("id IN ?", batch))
			for i := 0; err == nil && i < len(devices); i++ {
				err = s.setLastGateway(&change{Tx: tx, caller: auth.Internal(devices[i].TenantID)}, &devices[i], gateways[devices[i].ID])
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("record the gateways of %d devices: %w", len(batch), err)
		}
	}
	return nil
}

func (s *Service) setLastGateway(c *change, old *Device, gateway uuid.UUID) error {
	info := members(old.AdditionalInfo)
	if isNull(old.AdditionalInfo) {
		info = map[string]json.RawMessage{}
	}
	quoted := fmt.Appendf(nil, "%q", gateway)
	relaying := s.Directory.Device(gateway)
	if relaying == nil || relaying.TenantID != old.TenantID || info == nil || slices.Equal(info[lastGatewayMember], quoted) {
		return nil
	}
	info[lastGatewayMember] = quoted
	next := *old
	next.Version++
	next.AdditionalInfo, _ = json.Marshal(info) // it was just parsed
	if _, err := c.Run("UPDATE device SET additional_info = ?, version = ? WHERE id = ?", string(next.AdditionalInfo), next.Version, next.ID.String()); err != nil {
		return err
	}
	listed := next.listed()
	c.AfterCommit(func() { s.Directory.putDevice(listed) })
	return s.Devices.notifyObservers(c, &next, old)
}

// IsOpen tells whether a tenant exists and is not being deleted.
func (s *Service) IsOpen(tenant uuid.UUID) bool {
	state := s.quotas.of(tenant)
	return state.known && !state.closed
}
