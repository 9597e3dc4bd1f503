// Package entity keeps tenants and what they own, and the view of devices
// and their profiles that the pipeline reads from memory.
package entity

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
)

// batchSize keeps a statement's parameters, and the rows held at once, few.
const batchSize = 500

// Service is safe for concurrent use. Its methods check the caller's
// permissions; Millrace's own code calls them as auth.Internal(tenant).
type Service struct {
	Directory *Directory
	Devices   *Store[Device]
	Profiles  *Store[Profile]
	Tenancy
	Inventory

	db          db.DB
	kinds       map[string]kind
	observers   []func(*db.Tx, Change) error
	checkAlarms func(json.RawMessage) error
	revoked     func(device uuid.UUID)
	registered  func(tx *db.Tx, gateway uuid.UUID, devices []uuid.UUID) error
}

// Open loads the directory. checkAlarms judges the profileData.alarms of each
// profile that is saved with some.
func Open(ctx context.Context, database db.DB, checkAlarms func(json.RawMessage) error) (*Service, error) {
	s := &Service{Directory: newDirectory(), db: database, kinds: map[string]kind{}, checkAlarms: checkAlarms, revoked: func(uuid.UUID) {}}
	s.Devices, s.Profiles = register(s, auth.TypeDevice, s.deviceStore()), register(s, auth.TypeDeviceProfile, s.profileStore())
	s.openInventory()
	if err := s.openTenancy(ctx); err != nil {
		return nil, fmt.Errorf("load tenants: %w", err)
	}
	if err := s.mendInventory(ctx); err != nil {
		return nil, err
	}
	if err := s.loadDirectory(ctx); err != nil {
		return nil, fmt.Errorf("load devices and profiles: %w", err)
	}
	return s, nil
}

// OnRevoked has revoked called after a device is deleted or its credentials
// change. It must not block. Set it before the first write.
func (s *Service) OnRevoked(revoked func(device uuid.UUID)) { s.revoked = revoked }

func (s *Service) loadDirectory(ctx context.Context) error {
	var profiles []Profile
	if err := s.db.Read(ctx).Omit("image").Find(&profiles).Error; err != nil {
		return err
	}
	for _, profile := range profiles {
		s.Directory.putProfile(profile.listed())
	}
	var devices []Device
	err := s.db.Read(ctx).
		Select("device.id, tenant_id, customer_id, device_profile_id, name, label, additional_info, lane_key, "+
			"CASE credentials_type WHEN '"+accessTokenType+"' THEN credentials_id ELSE '' END AS access_token").
		Joins("JOIN device_credentials ON device_id = device.id").
		FindInBatches(&devices, batchSize, func(*gorm.DB, int) error {
			for i := range devices {
				s.Directory.putDevice(devices[i].listed())
			}
			return nil
		}).Error
	if err != nil {
		return err
	}
	var others []Credentials
	err = s.db.Read(ctx).
		Select("device_id, credentials_type, credentials_id, CASE credentials_type WHEN '"+basicType+"' THEN credentials_value END AS credentials_value").
		Find(&others, "credentials_type <> ?", accessTokenType).Error
	for i := 0; err == nil && i < len(others); i++ {
		s.Directory.setLogin(others[i].DeviceID, others[i].login())
	}
	return err
}

// change is a transaction made on behalf of a caller.
type change struct {
	*db.Tx
	caller auth.Caller
	// cascading marks the deletion of what belongs to a tenant or customer that is being deleted.
	cascading bool
}

func (s *Service) write(ctx context.Context, caller auth.Caller, body func(*change) error) error {
	return s.db.Write(ctx, func(tx *db.Tx) error { return body(&change{Tx: tx, caller: caller}) })
}

func (c *change) record(action string, subject auth.Subject, data any) error {
	return audit.Record(c.Tx, c.caller.Did(action, subject, data))
}

func (s *Service) revoke(c *change, device uuid.UUID) {
	c.AfterCommit(func() { s.revoked(device) })
}
