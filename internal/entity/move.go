package entity

import (
	"context"
	"encoding/json"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

// MoveDevice gives a device to another tenant, under the profile of the same name there. It keeps its id and credentials.
func (s *Service) MoveDevice(ctx context.Context, caller auth.Caller, id, tenant uuid.UUID) (Device, error) {
	return s.Devices.alter(ctx, caller, id, func(c *change, device *Device) error {
		if tenant == device.TenantID {
			return model.Invalidf("The device belongs to tenant %s already", tenant)
		}
		if _, err := s.Tenants.load(c.DB, auth.Internal(uuid.Nil), auth.Read, tenant); err != nil {
			return err
		}
		if err := refuseIfViewed(c, device.subject()); err != nil {
			return err
		}
		return s.move(c, device, tenant)
	})
}

func (s *Service) move(c *change, device *Device, tenant uuid.UUID) error {
	there := &change{Tx: c.Tx, caller: auth.Internal(tenant)}
	profile, err := s.profileNamed(there, device.Type)
	if err != nil {
		return err
	}
	old := *device
	device.TenantID, device.CustomerID, device.FirmwareID, device.SoftwareID = tenant, uuid.Nil, uuid.Nil, uuid.Nil
	device.AdditionalInfo = withoutReach(device.AdditionalInfo)
	device.complete(&profile, &old)
	if err := s.Devices.amend(there, device, &old); err != nil {
		return err
	}
	s.revoke(c, device.ID)
	if err := s.Devices.notifyObservers(there, device, &old); err != nil {
		return err
	}
	if err := audit.Record(c.Tx, s.Devices.entry(c, audit.AssignedToTenant, &old, map[string]string{"assignedToTenantId": tenant.String()})); err != nil {
		return err
	}
	return audit.Record(c.Tx, s.Devices.entry(there, audit.AssignedFromTenant, device, map[string]string{"assignedFromTenantId": old.TenantID.String()}))
}

// withoutReach drops what lets a device report for others. Whoever gives a device away still knows its credentials.
func withoutReach(additionalInfo json.RawMessage) json.RawMessage {
	info := members(additionalInfo)
	if info == nil {
		return additionalInfo
	}
	delete(info, "gateway")
	delete(info, "aliases")
	stripped, _ := json.Marshal(info) // it was just parsed
	return stripped
}
