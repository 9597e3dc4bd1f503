package auth

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// APIKey lets a program act as a user. Handling one takes write access to that user.
type APIKey struct {
	ID             uuid.UUID `json:"id"`
	CreatedTime    int64     `json:"createdTime"`
	TenantID       uuid.UUID `json:"tenantId"`
	UserID         uuid.UUID `json:"userId"`
	Description    string    `json:"description"`
	Enabled        bool      `json:"enabled"`
	ExpirationTime int64     `json:"expirationTime" doc:"Unix milliseconds; 0 for never."`
	ValueHash      string    `json:"-"`
	// Delegated marks a key that someone other than its user may hold.
	Delegated bool `json:"-"`
}

// Expired tells whether the key's time is up.
func (k APIKey) Expired() bool { return expired(k.ExpirationTime) }

func (k APIKey) check() error {
	if !db.Storable(k.Description) || utf8.RuneCountInString(k.Description) > maxTextBytes {
		return model.Invalidf("description must be text of at most %d characters, without NUL", maxTextBytes)
	}
	if k.ExpirationTime < 0 {
		return model.Invalidf("expirationTime must be Unix milliseconds, or 0 for never")
	}
	return nil
}

func (k APIKey) record(tx *db.Tx, caller Caller, action string) error {
	subject := Subject{Type: TypeAPIKey, ID: k.ID, Name: k.Description, TenantID: k.TenantID}
	return audit.Record(tx, caller.Did(action, subject, map[string]any{"entity": k}))
}

// hashKey needs neither salt nor slowness: a key is 256 random bits.
func hashKey(value string) string {
	sum := sha256.Sum256([]byte(value))
	return hex.EncodeToString(sum[:])
}

// CreateAPIKey makes a key for key.UserID. Only a hash of value is kept.
func (s *Service) CreateAPIKey(ctx context.Context, caller Caller, key APIKey) (created APIKey, value string, err error) {
	if err := key.check(); err != nil {
		return APIKey{}, "", err
	}
	value = "tb_" + base64.RawURLEncoding.EncodeToString(randomBytes(32))
	key.ID, key.CreatedTime = model.NewID()
	key.ValueHash = hashKey(value)
	err = s.db.Write(ctx, func(tx *db.Tx) error {
		user, err := loadAccount(tx.DB, caller, Write, key.UserID)
		if err != nil {
			return err
		}
		key.TenantID, key.Delegated = user.TenantID, caller.UserID != user.ID || caller.session.impersonated
		if err := tx.Create(&key).Error; err != nil {
			return fmt.Errorf("create API key of %s: %w", user.Email, err)
		}
		return key.record(tx, caller, audit.Added)
	})
	if err != nil {
		return APIKey{}, "", err
	}
	return key, value, nil
}

// IssueAPIKey makes a key of user that never expires. It checks no permission.
func (s *Service) IssueAPIKey(ctx context.Context, user User, description string) (value string, err error) {
	_, value, err = s.CreateAPIKey(ctx, user.caller(), APIKey{UserID: user.ID, Description: description, Enabled: true})
	return value, err
}

var keyListing = db.Listing{
	Sort:   map[string]string{"createdTime": "created_time", "expirationTime": "expiration_time", "description": "description", "enabled": "enabled"},
	Search: []string{"description"},
}

// APIKeys lists the keys of a user.
func (s *Service) APIKeys(ctx context.Context, caller Caller, user uuid.UUID, link db.PageLink) (db.Page[APIKey], error) {
	if _, _, err := s.User(ctx, caller, user); err != nil {
		return db.Page[APIKey]{}, err
	}
	return db.Paginate[APIKey](s.db.Read(ctx).Where("user_id = ?", user), link, keyListing)
}

// EnableAPIKey turns a key on or off.
func (s *Service) EnableAPIKey(ctx context.Context, caller Caller, id uuid.UUID, enabled bool) (APIKey, error) {
	return s.changeKey(ctx, caller, id, audit.Updated, func(tx *db.Tx, key *APIKey) error {
		return tx.Model(key).Update("enabled", enabled).Error
	})
}

// DescribeAPIKey replaces a key's description.
func (s *Service) DescribeAPIKey(ctx context.Context, caller Caller, id uuid.UUID, description string) (APIKey, error) {
	if err := (APIKey{Description: description}).check(); err != nil {
		return APIKey{}, err
	}
	return s.changeKey(ctx, caller, id, audit.Updated, func(tx *db.Tx, key *APIKey) error {
		return tx.Model(key).Update("description", description).Error
	})
}

// DeleteAPIKey revokes a key for good.
func (s *Service) DeleteAPIKey(ctx context.Context, caller Caller, id uuid.UUID) error {
	_, err := s.changeKey(ctx, caller, id, audit.Deleted, func(tx *db.Tx, key *APIKey) error { return tx.Delete(key).Error })
	return err
}

func (s *Service) changeKey(ctx context.Context, caller Caller, id uuid.UUID, action string, change func(*db.Tx, *APIKey) error) (key APIKey, err error) {
	err = s.db.Write(ctx, func(tx *db.Tx) error {
		if key, err = take[APIKey](tx.Where("id = ?", id), model.NotFoundf("API key with id [%s] is not found", id)); err != nil {
			return err
		}
		if _, err := loadAccount(tx.DB, caller, Write, key.UserID); err != nil {
			return err
		}
		if err := change(tx, &key); err != nil {
			return fmt.Errorf("change API key %s: %w", id, err)
		}
		revoking(tx, key.UserID)
		return key.record(tx, caller, action)
	})
	return key, err
}

var errUnknownKey = unauthenticated("The API key is not known")

// APIKeyByValue finds a key, even a disabled or expired one, or gives ErrUnauthenticated.
func (s *Service) APIKeyByValue(ctx context.Context, value string) (APIKey, error) {
	return take[APIKey](s.db.Read(ctx).Where("value_hash = ?", hashKey(value)), errUnknownKey)
}

func (s *Service) keyHolder(ctx context.Context, value string) (account, error) {
	holder, err := s.holder(ctx, errUnknownKey, byKey, hashKey(value))
	switch {
	case err != nil:
		return account{}, err
	case !holder.KeyEnabled:
		return account{}, unauthenticated("The API key is disabled")
	case expired(holder.Expires):
		return account{}, unauthenticated("The API key has expired")
	case !holder.Enabled:
		return account{}, errDisabled
	}
	holder.session.impersonated = holder.Delegated
	return holder, nil
}
