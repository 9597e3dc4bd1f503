package app

import (
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/outbox"
)

// checkDeviceStayed keeps a command that was waiting from following its device to another tenant.
func (a *App) checkDeviceStayed(command *outbox.Command) error {
	if device := a.Entities.Directory.Device(command.DeviceID); device != nil && device.TenantID != command.TenantID {
		return model.Forbiddenf("the device has moved to another tenant")
	}
	return nil
}
