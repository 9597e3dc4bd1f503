package entity

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// Registration asks for a device that a report named.
type Registration struct {
	TenantID uuid.UUID
	// Name, and Profile if there is one, have passed CheckName. No Profile means the default.
	Name, Profile string
	// Gateway is the device that relayed the report, or uuid.Nil.
	Gateway uuid.UUID
}

// Register creates devices, and profiles that are missing, in one transaction.
// It passes over a name that already finds a device by Directory.DeviceByCode.
func (s *Service) Register(ctx context.Context, registrations []Registration) error {
	// Those of one tenant, profile and gateway differ only by name.
	var kinds []Registration
	names := map[Registration][]string{}
	for _, registration := range registrations {
		kind := registration
		kind.Name = ""
		if names[kind] == nil {
			kinds = append(kinds, kind)
		}
		names[kind] = append(names[kind], registration.Name)
	}
	err := s.db.WriteBehind(ctx, func(tx *db.Tx) error {
		for _, kind := range kinds {
			for batch := range slices.Chunk(names[kind], batchSize) {
				if err := s.register(&change{Tx: tx, caller: auth.Internal(kind.TenantID)}, kind, batch); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("register %d devices: %w", len(registrations), err)
	}
	return nil
}

func (s *Service) register(c *change, kind Registration, names []string) error {
	names, err := unclaimed(c, kind.TenantID, names)
	if err != nil || len(names) == 0 {
		return err
	}
	profile, err := s.profileNamed(c, kind.Profile)
	if err != nil {
		return err
	}
	var template Device
	if gateway := s.Directory.Device(kind.Gateway); gateway != nil && gateway.TenantID == kind.TenantID {
		template.CustomerID = gateway.CustomerID
		template.AdditionalInfo = fmt.Appendf(nil, `{"lastConnectedGateway":%q}`, gateway.ID)
	}
	devices := slices.Repeat([]Device{template}, len(names))
	for i := range devices {
		device := &devices[i]
		device.Meta, device.Name = model.NewMeta(kind.TenantID), names[i]
		device.complete(&profile, nil)
		if err := s.Devices.announce(c, audit.Added, device, nil); err != nil {
			return err
		}
		listed := device.listed()
		c.AfterCommit(func() { s.Directory.putDevice(listed) })
	}
	if err := c.Create(devices).Error; err != nil {
		return err
	}
	return insertCredentials(c, devices)
}

// unclaimed keeps the names that neither a device nor an earlier name stands for.
// They are cloned, as they may point into a report.
func unclaimed(c *change, tenant uuid.UUID, names []string) (free []string, err error) {
	codes := make([]string, len(names))
	for i, name := range names {
		codes[i] = model.FoldCode(name)
	}
	claims, err := claimsOn(c, tenant, codes)
	if err != nil {
		return nil, err
	}
	taken := map[string]bool{}
	for _, claim := range claims {
		taken[claim.Code] = true
	}
	for i, name := range names {
		if !taken[codes[i]] {
			taken[codes[i]] = true
			free = append(free, strings.Clone(name))
		}
	}
	return free, nil
}
