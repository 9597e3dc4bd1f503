package provision

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// Verdict is ThingsBoard's answer to a claim.
type Verdict string

// The verdicts.
const (
	Granted Verdict = "SUCCESS"
	Refused Verdict = "FAILURE"
	// Owned says that the device has a customer already.
	Owned Verdict = "CLAIMED"
)

// Claim gives the device of that name to the caller's customer, if the request's secretKey is that of an open offer.
// The device comes only with Granted.
func (s *Service) Claim(ctx context.Context, caller auth.Caller, name string, request []byte) (entity.Device, Verdict, error) {
	// Whoever could not change a device of their own cannot claim one.
	if err := caller.Check(auth.Write, auth.Subject{Type: auth.TypeDevice, TenantID: caller.TenantID, CustomerID: caller.CustomerID}); err != nil {
		return entity.Device{}, Refused, err
	}
	var sent struct {
		Secret text `json:"secretKey"`
	}
	if err := decode(request, &sent); err != nil {
		return entity.Device{}, Refused, err
	}
	found, err := s.termsFor(ctx, caller, name)
	if err != nil {
		return entity.Device{}, Refused, err
	}
	var device entity.Device
	var verdict Verdict
	err = s.sources.DB.Write(ctx, func(tx *db.Tx) (err error) {
		if device, err = s.sources.Entities.Devices.NamedIn(tx, auth.Internal(caller.TenantID), name); err != nil {
			return err
		}
		if verdict, err = judge(tx, &device, found, sent.Secret); err != nil || verdict != Granted {
			return err
		}
		if err := s.sources.Entities.ClaimIn(tx, caller, &device); err != nil {
			return err
		}
		return s.sources.Attributes.Remove(tx, device.Subject(), model.ServerScope, []string{allowedKey, dataKey})
	})
	if err != nil || verdict != Granted {
		return entity.Device{}, verdict, err
	}
	return device, Granted, nil
}

// termsFor counts a guess if there is a standing offer, which a wrong secret does not close.
func (s *Service) termsFor(ctx context.Context, caller auth.Caller, name string) (terms, error) {
	device := s.sources.Entities.Directory.DeviceByName(caller.TenantID, name)
	if device == nil {
		return terms{}, nil
	}
	found, err := s.termsOf(ctx, device.ID)
	if err != nil || !found.standing.isOpen() {
		return found, err
	}
	return found, s.guesses.count(guesser{caller.CustomerID, device.ID})
}

func judge(tx *db.Tx, device *entity.Device, found terms, secret text) (Verdict, error) {
	if device.CustomerID != uuid.Nil {
		return Owned, nil
	}
	binding, err := takeOffer(tx, device.ID)
	if !binding.isOpen() {
		binding = found.standing
	}
	if err != nil || found.forbidden || !binding.accepts(device.ID, secret) {
		return Refused, err
	}
	return Granted, nil
}

// Unclaim takes the device of that name from its customer, if it has one, and closes its window.
func (s *Service) Unclaim(ctx context.Context, caller auth.Caller, name string) error {
	return s.sources.DB.Write(ctx, func(tx *db.Tx) error {
		device, err := s.sources.Entities.Devices.NamedIn(tx, caller, name)
		if err != nil {
			return err
		}
		if err := caller.Check(auth.Write, device.Subject()); err != nil {
			return err
		}
		if device.CustomerID == uuid.Nil {
			return closeOffer(tx, device.ID)
		}
		return s.sources.Entities.UnclaimIn(tx, caller, &device)
	})
}
