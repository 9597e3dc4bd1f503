package entity

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const tokenLength = 20

// Credentials are how a device proves who it is. Each device has one set.
type Credentials struct {
	ID               uuid.UUID `json:"id"`
	CreatedTime      int64     `json:"createdTime"`
	Version          int64     `json:"version"`
	DeviceID         uuid.UUID `json:"deviceId"`
	CredentialsType  string    `json:"credentialsType" required:"true" doc:"ACCESS_TOKEN, MQTT_BASIC, X509_CERTIFICATE or LWM2M_CREDENTIALS."`
	CredentialsID    string    `json:"credentialsId" doc:"The access token. For the other types the server derives it."`
	CredentialsValue *string   `json:"credentialsValue" doc:"A certificate in PEM, or for MQTT_BASIC and LWM2M_CREDENTIALS a JSON object as a string."`
}

// TableName is for GORM.
func (Credentials) TableName() string { return "device_credentials" }

func generateToken() string { return rand.Text()[:tokenLength] }

func insertCredentials(c *change, devices []Device) error {
	rows := make([]Credentials, len(devices))
	for i, device := range devices {
		rows[i] = Credentials{Version: 1, DeviceID: device.ID, CredentialsType: accessTokenType, CredentialsID: device.AccessToken}
		rows[i].ID, rows[i].CreatedTime = model.NewID()
	}
	return credentialsError(c.Create(rows).Error)
}

func credentialsError(err error) error {
	switch {
	case errors.Is(err, gorm.ErrDuplicatedKey):
		return model.Invalidf("Device credentials are already assigned to another device: choose others")
	case err != nil:
		return fmt.Errorf("save device credentials: %w", err)
	}
	return nil
}

// Credentials reads those of a device, which the audit log notes.
func (s *Service) Credentials(ctx context.Context, caller auth.Caller, device uuid.UUID) (stored Credentials, _ error) {
	found, err := s.DeviceFor(caller, auth.ReadCredentials, device)
	if err != nil {
		return stored, err
	}
	err = s.write(ctx, caller, func(c *change) error {
		if stored, err = s.loadCredentials(c.DB, device); err != nil {
			return err
		}
		return c.record(audit.CredentialsRead, auth.DeviceSubject(found), nil)
	})
	return stored, err
}

func (s *Service) loadCredentials(handle *gorm.DB, device uuid.UUID) (stored Credentials, _ error) {
	switch err := handle.Take(&stored, "device_id = ?", device).Error; {
	case errors.Is(err, gorm.ErrRecordNotFound):
		return stored, s.Devices.notFound("id", device)
	case err != nil:
		return stored, fmt.Errorf("read credentials of device %s: %w", device, err)
	}
	return stored, nil
}

// SaveCredentials replaces those of next.DeviceID. Its id and version must match if they are given.
func (s *Service) SaveCredentials(ctx context.Context, caller auth.Caller, next Credentials) (saved Credentials, err error) {
	err = s.write(ctx, caller, func(c *change) error {
		saved = next
		return s.replaceCredentials(c, &saved)
	})
	return saved, err
}

// SaveCredentialsIn is SaveCredentials inside a larger transaction, which must not be committed after an error.
func (s *Service) SaveCredentialsIn(tx *db.Tx, caller auth.Caller, next Credentials) error {
	return s.replaceCredentials(&change{Tx: tx, caller: caller}, &next)
}

// SaveWithCredentials saves a device and its credentials, or neither.
func (s *Service) SaveWithCredentials(ctx context.Context, caller auth.Caller, device Device, credentials Credentials, policy NamePolicy) (saved Device, err error) {
	err = s.write(ctx, caller, func(c *change) error {
		saved = device
		if err := s.Devices.saveUnder(c, &saved, policy); err != nil {
			return err
		}
		next := credentials
		next.ID, next.Version, next.DeviceID, saved.AccessToken = uuid.Nil, 0, saved.ID, ""
		return s.replaceCredentials(c, &next)
	})
	return saved, err
}

func (s *Service) replaceCredentials(c *change, next *Credentials) error {
	device, err := s.Devices.load(c.DB, c.caller, auth.WriteCredentials, next.DeviceID)
	if err != nil {
		return err
	}
	stored, err := s.loadCredentials(c.DB, device.ID)
	if err != nil {
		return err
	}
	if err := next.succeed(stored); err != nil {
		return err
	}
	if err := c.Model(next).Select("version", "credentials_type", "credentials_id", "credentials_value").
		Where("device_id = ?", device.ID).Updates(next).Error; err != nil {
		return credentialsError(err)
	}
	if stored.Version++; !reflect.DeepEqual(*next, stored) {
		login := next.login()
		c.AfterCommit(func() { s.Directory.setLogin(device.ID, login) })
		s.revoke(c, device.ID)
	}
	return c.record(audit.CredentialsUpdated, device.subject(), map[string]any{"credentialsType": next.CredentialsType})
}

// succeed checks and completes the credentials that replace stored.
func (next *Credentials) succeed(stored Credentials) error {
	switch {
	case next.ID != uuid.Nil && next.ID != stored.ID:
		return model.Invalidf("id is not that of the device's credentials: read them first, or leave it out")
	case next.Version != 0 && next.Version != stored.Version:
		return conflict("Device credentials")
	}
	next.ID, next.CreatedTime, next.Version = stored.ID, stored.CreatedTime, stored.Version+1
	return next.deriveID()
}
