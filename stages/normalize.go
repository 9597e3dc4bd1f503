package stages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/internal/telemetry"
)

// Normalize is n3: it finds or registers each report's device, and renames and scales its keys.
type Normalize struct {
	Identify
	Registry interface {
		Register(ctx context.Context, devices []entity.Registration) error
	}
}

// Run implements Stage.
func (s Normalize) Run(ctx context.Context, batch *Batch) error {
	var unknown []entity.Registration
	batch.Each(func(r *report.Report) {
		if s.find(r); r.Device == nil && r.Outcome.Status != report.Failed {
			if registration, ok := s.registration(r); ok {
				unknown = append(unknown, registration)
			}
		}
	})
	var refusals entity.Refusals
	if len(unknown) > 0 && !batch.DryRun {
		var err error
		if refusals, err = s.register(ctx, unknown); err != nil {
			return fmt.Errorf("register %d devices: %w", len(unknown), err)
		}
	}
	batch.Each(func(r *report.Report) {
		if r.Device == nil && !s.findRegistered(r, batch.DryRun, refusals) {
			return
		}
		if r.Named && r.Code != r.Device.Name && strings.TrimSpace(r.Code) != "" {
			r.Note("%.100q is the device %q", r.Code, r.Device.Name)
		}
		if len(r.Profile.Pipeline.Keys) > 0 {
			r.Readings = keep(r, r.Readings, "no_valid_reading", func(reading *model.Reading) bool { return renameAndScale(r, reading) })
		}
		s.limitKeys(ctx, batch, r)
	})
	return nil
}

// register does not fail for the tenants that are refused devices: only those reports do.
func (s Normalize) register(ctx context.Context, unknown []entity.Registration) (entity.Refusals, error) {
	err := s.Registry.Register(ctx, unknown)
	if refusals, refused := errors.AsType[entity.Refusals](err); refused {
		return refusals, nil
	}
	return nil, err
}

func (s Normalize) registration(r *report.Report) (registration entity.Registration, ok bool) {
	profile, profileName := topicProfile(s.Directory, &r.Raw)
	name := strings.TrimSpace(r.Code)
	if profile != nil && profile.Pipeline.NoRegistration {
		r.Fail("%s", notConfigured)
		return registration, false
	}
	if err := entity.CheckName(name); err != nil {
		r.Fail("bad_device_code: %v", err)
		return registration, false
	}
	r.Note("registered under the profile %q", profileName)
	return entity.Registration{TenantID: r.Raw.Tenant, Name: strings.Clone(name), Profile: strings.Clone(profileName), Gateway: r.Raw.Sender}, true
}

func (s Normalize) findRegistered(r *report.Report, dryRun bool, refusals entity.Refusals) bool {
	if dryRun {
		name := strings.TrimSpace(r.Code)
		r.Device = &model.Device{ID: uuid.NewSHA1(r.Raw.Tenant, []byte(model.FoldCode(name))), TenantID: r.Raw.Tenant, Name: name}
	} else if s.find(r); r.Device == nil && refusals[r.Raw.Tenant] != nil {
		r.Fail("registration_refused: %v", refusals[r.Raw.Tenant])
	} else if r.Device == nil {
		r.Fail("%s", notConfigured)
	}
	return r.Device != nil
}

func renameAndScale(r *report.Report, reading *model.Reading) bool {
	declared, point, ok := r.Profile.Pipeline.Key(reading.Key)
	if !ok {
		return true
	}
	if number, isNumber := reading.Value.Number(); isNumber && (declared.Scale != nil || declared.Offset != 0) {
		if declared.Scale != nil {
			number *= *declared.Scale
		}
		if number += declared.Offset; math.IsInf(number, 0) {
			r.Note("%q not stored: it is too large once scaled", reading.Key)
			return false
		}
		reading.Value = model.Float(dropRoundingError(number))
	}
	if declared.Rename != "" {
		reading.Key = declared.Rename + point
	}
	return true
}

// dropRoundingError makes 3 × 0.1 the 0.3 that a threshold expects, not 0.30000000000000004.
func dropRoundingError(number float64) float64 {
	const digits = 15
	var text [32]byte
	rounded, err := strconv.ParseFloat(string(strconv.AppendFloat(text[:0], number, 'e', digits-1, 64)), 64)
	if err != nil {
		return number
	}
	return rounded
}

const notConfigured = "device_not_configured"

// Identify is the part of n3 that holds while it is off: exact names resolve, and the limit on keys stays.
type Identify struct {
	Directory Directory
	Keys      *telemetry.KeyQuota
}

// Run implements Stage.
func (s Identify) Run(ctx context.Context, batch *Batch) error {
	batch.Each(func(r *report.Report) {
		switch s.find(r); {
		case r.Outcome.Status == report.Failed:
		case r.Device == nil || r.Named && r.Device.Name != r.Raw.Code:
			r.Device = nil
			r.Fail("%s", notConfigured)
		default:
			s.limitKeys(ctx, batch, r)
		}
	})
	return nil
}

// find sets r.Device if the device exists, and fails a report that must not be registered.
func (s Identify) find(r *report.Report) {
	device, err := resolve(s.Directory, &r.Raw)
	switch {
	case err != nil:
		r.Fail("ambiguous_device_code: %v", err)
	case device == nil && r.Raw.Device != uuid.Nil:
		r.Fail("device_deleted")
	case device != nil:
		if r.Device = device; device.ProfileID != r.Profile.ID {
			r.Profile = cmp.Or(s.Directory.Profile(device.ProfileID).At(r.Edition), noProfile)
		}
	}
}

func (s Identify) limitKeys(ctx context.Context, batch *Batch, r *report.Report) {
	if batch.DryRun || len(r.Readings) == 0 {
		return
	}
	keys := s.Keys.Of(ctx, r.Device.ID)
	r.Readings = keep(r, r.Readings, "too_many_keys", func(reading *model.Reading) bool {
		admitted := keys.Admit(reading.Key)
		if !admitted {
			r.Note("%q not stored: the device has reached the limit of %d keys (--max-device-keys)", reading.Key, s.Keys.Limit())
		}
		return admitted
	})
}
