package device

import (
	"time"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

const noticeLifetime = 24 * time.Hour

// followChange keeps gateways in step with the changes of devices.
func (s *Service) followChange(tx *db.Tx, change entity.Change) error {
	before, isDevice := change.Old.(entity.Device)
	if !isDevice {
		return nil
	}
	old := before.Listed()
	if _, left := change.Departure(); left {
		tx.AfterCommit(func() {
			for _, l := range s.links.of(old.ID) {
				l.gateway.disconnect(old.ID)
			}
		})
		return s.notifyGateway(tx, old, "gateway_device_deleted", old.Name)
	}
	after := change.New.(entity.Device)
	if old.Gateway && !after.Listed().Gateway {
		tx.AfterCommit(func() { s.revoke(old.ID) }) // or it would go on getting what is sent to other devices
	}
	if after.Name == old.Name {
		return nil
	}
	tx.AfterCommit(func() {
		for _, l := range s.links.of(old.ID) {
			if name := l.name.Load(); model.FoldCode(*name) == model.FoldCode(old.Name) {
				l.name.CompareAndSwap(name, new(after.Name))
			}
		}
	})
	return s.notifyGateway(tx, old, "gateway_device_renamed", map[string]string{old.Name: after.Name})
}

// notifyGateway calls the gateway that has last connected a device, if it is still one of that tenant.
func (s *Service) notifyGateway(tx *db.Tx, device *model.Device, method string, params any) error {
	gateway := s.inTenant(device.TenantID, s.lastGateways.of(device))
	if gateway == nil || !gateway.Gateway || !s.platform.Entities.IsOpen(device.TenantID) {
		return nil
	}
	return s.platform.Calls.Notify(tx, gateway, method, encode(params), noticeLifetime)
}
