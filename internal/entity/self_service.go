package entity

import (
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
)

// Subject describes the device to permissions and the audit log.
func (d *Device) Subject() auth.Subject { return d.subject() }

// The rest is for provisioning and claiming, where a secret stands in for a permission: they check none on the device.

// CredentialsIn reads a device's credentials, and leaves no audit entry.
func (s *Service) CredentialsIn(tx *db.Tx, device uuid.UUID) (Credentials, error) {
	return s.loadCredentials(tx.DB, device)
}

// ClaimIn gives a device, as read in tx, to the caller's customer.
func (s *Service) ClaimIn(tx *db.Tx, caller auth.Caller, device *Device) error {
	c := &change{Tx: tx, caller: caller}
	customer, err := ToCustomer(caller.CustomerID)(s, c)
	if err != nil {
		return err
	}
	old := *device
	device.CustomerID = customer.ID
	return s.Devices.reassign(c, device, &old, assignment{audit.AssignedToCustomer, customer.assigned()})
}

// UnclaimIn takes a device, as read in tx, from its customer.
func (s *Service) UnclaimIn(tx *db.Tx, caller auth.Caller, device *Device) error {
	c := &change{Tx: tx, caller: caller}
	customer, err := ToCustomer(device.CustomerID)(s, c)
	if err != nil {
		return err
	}
	return s.Devices.unassign(c, device, &customer)
}
