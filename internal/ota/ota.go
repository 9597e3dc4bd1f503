// Package ota tells devices of the firmware and software assigned to them, and serves the files.
package ota

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/attribute"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/readings"
)

// Kind is the type of a package.
type Kind string

// A device has at most one package of each kind.
const (
	Firmware Kind = entity.Firmware
	Software Kind = entity.Software
)

// prefix starts the kind's keys.
func (k Kind) prefix() string {
	if k == Firmware {
		return "fw_"
	}
	return "sw_"
}

// Sources are what the service works with.
type Sources struct {
	DB         db.DB
	Entities   *entity.Service
	Attributes *attribute.Service
	Readings   *readings.Service
}

// Service is safe for concurrent use.
type Service struct {
	sources Sources
	// equipped has the ids of the profiles with a package, so that creating a device in another costs no SQL.
	equipped sync.Map
	blocks   blockCache
}

// Open makes the service. Call it before the first write to an entity.
func Open(ctx context.Context, sources Sources) (*Service, error) {
	s := &Service{sources: sources}
	var equipped []uuid.UUID
	if err := sources.DB.Read(ctx).Table("device_profile").Where("firmware_id <> ? OR software_id <> ?", uuid.Nil, uuid.Nil).Pluck("id", &equipped).Error; err != nil {
		return nil, fmt.Errorf("load the profiles with OTA packages: %w", err)
	}
	for _, profile := range equipped {
		s.equipped.Store(profile, true)
	}
	sources.Entities.Observe(s.follow)
	return s, nil
}

// follow only notes what may have to be announced. Run finds out what does.
func (s *Service) follow(tx *db.Tx, change entity.Change) error {
	switch change.Subject.Type {
	case auth.TypeDevice:
		return s.followDevice(tx, change)
	case auth.TypeDeviceProfile:
		return s.followProfile(tx, change)
	case auth.TypeOTAPackage:
		if change.New == nil {
			tx.AfterCommit(s.blocks.clear)
		}
	}
	return nil
}

func (s *Service) followDevice(tx *db.Tx, change entity.Change) error {
	next, kept := change.New.(entity.Device)
	old, existed := change.Old.(entity.Device)
	changed := next.FirmwareID != old.FirmwareID || next.SoftwareID != old.SoftwareID
	if existed {
		changed = changed || next.ProfileID != old.ProfileID
	} else if !changed {
		_, changed = s.equipped.Load(next.ProfileID)
	}
	if !kept || !changed {
		return nil
	}
	tx.Announce(workTopic)
	return tx.InsertRows("ota_queue", []string{"device_id", "assigned_at"}, []any{next.ID.String(), time.Now().UnixNano()})
}

func (s *Service) followProfile(tx *db.Tx, change entity.Change) error {
	next, kept := change.New.(entity.Profile)
	old, _ := change.Old.(entity.Profile)
	if next.FirmwareID == old.FirmwareID && next.SoftwareID == old.SoftwareID {
		return nil
	}
	tx.AfterCommit(func() {
		if next.FirmwareID == uuid.Nil && next.SoftwareID == uuid.Nil {
			s.equipped.Delete(change.Subject.ID)
		} else {
			s.equipped.Store(change.Subject.ID, true)
		}
	})
	if !kept {
		return nil
	}
	tx.Announce(workTopic)
	_, err := tx.Run(`INSERT INTO ota_rollout (profile_id, assigned_at, reached) VALUES (?, ?, '')
		ON CONFLICT (profile_id) DO UPDATE SET assigned_at = excluded.assigned_at, reached = ''`, next.ID.String(), time.Now().UnixNano())
	return err
}
