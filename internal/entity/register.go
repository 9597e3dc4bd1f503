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

// Refusals is the error of a Register that has done all it may. It tells, by tenant, why devices were left out.
type Refusals map[uuid.UUID]error

func (r Refusals) Error() string {
	return fmt.Sprintf("devices of %d tenants were not registered", len(r))
}

// Register creates devices, and profiles that are missing, in one transaction.
// It passes over a name that already finds a device by Directory.DeviceByCode.
func (s *Service) Register(ctx context.Context, registrations []Registration) error {
	// Those of one tenant, profile and gateway differ only by name.
	var kinds []Registration
	names, refusals := map[Registration][]string{}, Refusals{}
	for _, registration := range registrations {
		if refusal := s.quotas.of(registration.TenantID).refusal(); refusal != nil {
			refusals[registration.TenantID] = refusal
			continue
		}
		kind := registration
		kind.Name = ""
		if names[kind] == nil {
			kinds = append(kinds, kind)
		}
		names[kind] = append(names[kind], registration.Name)
	}
	if len(kinds) > 0 {
		if err := s.db.WriteBehind(ctx, func(tx *db.Tx) error { return s.registerAll(tx, kinds, names, refusals) }); err != nil {
			return fmt.Errorf("register %d devices: %w", len(registrations), err)
		}
	}
	if len(refusals) > 0 {
		return refusals
	}
	return nil
}

func (s *Service) registerAll(tx *db.Tx, kinds []Registration, names map[Registration][]string, refusals Refusals) error {
	for _, kind := range kinds {
		c := &change{Tx: tx, caller: auth.Internal(kind.TenantID)}
		for batch := range slices.Chunk(names[kind], batchSize) {
			free, err := unclaimed(c, kind.TenantID, batch)
			if err == nil {
				free, err = s.withinLimit(c, free, refusals)
			}
			if err == nil && len(free) > 0 {
				err = s.register(c, kind, free)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// withinLimit keeps as many names as the caller's tenant has room for.
func (s *Service) withinLimit(c *change, names []string, refusals Refusals) ([]string, error) {
	tenant := c.caller.TenantID
	state := s.quotas.of(tenant)
	var room int64
	switch {
	case state.closed || !state.known: // since Register looked
	case state.limits.MaxDevices == 0:
		return names, nil
	default:
		count, err := countOwned(c.DB, tenant, auth.TypeDevice)
		if room = max(0, state.limits.MaxDevices-count); err != nil || room >= int64(len(names)) {
			return names, err
		}
	}
	c.AfterCommit(func() {
		s.quotas.setFull(tenant, true)
		refusals[tenant] = s.quotas.of(tenant).refusal()
	})
	return names[:room], nil
}

func (s *Service) register(c *change, kind Registration, names []string) error {
	profile, err := s.profileNamed(c, kind.Profile)
	if err != nil {
		return err
	}
	var template Device
	if gateway := s.Directory.Device(kind.Gateway); gateway != nil && gateway.TenantID == kind.TenantID {
		template.CustomerID = gateway.CustomerID
		template.AdditionalInfo = fmt.Appendf(nil, `{%q:%q}`, lastGatewayMember, gateway.ID)
	} else {
		kind.Gateway = uuid.Nil
	}
	devices := slices.Repeat([]Device{template}, len(names))
	for i := range devices {
		device := &devices[i]
		device.Meta, device.Name = model.NewMeta(kind.TenantID), names[i]
		device.complete(&profile, nil)
		listed := device.listed()
		c.AfterCommit(func() { s.Directory.putDevice(listed) })
	}
	if err := c.Create(devices).Error; err != nil {
		return err
	}
	if err := insertCredentials(c, devices); err != nil {
		return err
	}
	return s.announceRegistered(c, kind.Gateway, devices)
}

// OnRegistered has registered called in the transaction that registers devices for a gateway. Set it before the first write.
func (s *Service) OnRegistered(registered func(tx *db.Tx, gateway uuid.UUID, devices []uuid.UUID) error) {
	s.registered = registered
}

func (s *Service) announceRegistered(c *change, gateway uuid.UUID, devices []Device) error {
	ids := make([]uuid.UUID, len(devices))
	for i := range devices {
		if err := s.Devices.announce(c, audit.Added, &devices[i], nil); err != nil {
			return err
		}
		ids[i] = devices[i].ID
	}
	if gateway == uuid.Nil || s.registered == nil {
		return nil
	}
	return s.registered(c.Tx, gateway, ids)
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
