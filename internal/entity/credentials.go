package entity

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

const (
	accessTokenType = "ACCESS_TOKEN"
	tokenLength     = 20
)

// Credentials are how a device proves who it is. Each device has one set.
type Credentials struct {
	ID               uuid.UUID `json:"id"`
	CreatedTime      int64     `json:"createdTime"`
	Version          int64     `json:"version"`
	DeviceID         uuid.UUID `json:"deviceId"`
	CredentialsType  string    `json:"credentialsType" required:"true" doc:"ACCESS_TOKEN."`
	CredentialsID    string    `json:"credentialsId" doc:"The access token."`
	CredentialsValue *string   `json:"credentialsValue"`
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
		return model.Invalidf("Device credentials are already assigned to another device: choose another access token")
	case err != nil:
		return fmt.Errorf("save device credentials: %w", err)
	}
	return nil
}

// Credentials reads those of a device.
func (s *Service) Credentials(ctx context.Context, caller auth.Caller, device uuid.UUID) (Credentials, error) {
	if _, err := s.DeviceFor(caller, auth.ReadCredentials, device); err != nil {
		return Credentials{}, err
	}
	return s.loadCredentials(s.db.Read(ctx), device)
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
		device, err := s.Devices.load(c.DB, caller, auth.WriteCredentials, next.DeviceID)
		if err != nil {
			return err
		}
		if saved, err = s.loadCredentials(c.DB, device.ID); err != nil {
			return err
		}
		if err := next.checkReplaces(saved); err != nil {
			return err
		}
		if next.CredentialsID != saved.CredentialsID {
			device.AccessToken = next.CredentialsID
			c.AfterCommit(func() { s.Directory.putDevice(device.listed()) })
			s.revoke(c, device.ID)
		}
		saved.CredentialsID = next.CredentialsID
		saved.Version++
		if err := c.Table(saved.TableName()).Where("device_id = ?", device.ID).
			Updates(map[string]any{"credentials_id": saved.CredentialsID, "version": saved.Version}).Error; err != nil {
			return credentialsError(err)
		}
		return c.record(audit.CredentialsUpdated, device.subject(), map[string]any{"credentialsType": saved.CredentialsType})
	})
	return saved, err
}

func (next Credentials) checkReplaces(stored Credentials) error {
	switch {
	case next.CredentialsType != accessTokenType:
		return model.Invalidf("credentialsType %.40q is not supported: use %s", next.CredentialsType, accessTokenType)
	case next.ID != uuid.Nil && next.ID != stored.ID:
		return model.Invalidf("id is not that of the device's credentials: read them first, or leave it out")
	case next.Version != 0 && next.Version != stored.Version:
		return conflict("Device credentials")
	}
	return checkFields(field{"credentialsId", &next.CredentialsID, checkToken})
}
