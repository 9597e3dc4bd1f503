package auth

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/google/uuid"
	"golang.org/x/crypto/bcrypt"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// decoyHash is compared where there is no hash, so that an unknown email
// takes as long as a wrong password. It has bcrypt.DefaultCost.
const decoyHash = "$2a$10$....................................................."

// GeneratePassword makes a password of 26 letters and digits.
func GeneratePassword() string { return rand.Text() }

func hashPassword(password string, policy PasswordPolicy) (string, error) {
	if err := policy.admit(password); err != nil {
		return "", err
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	return string(hash), err
}

func matches(hash, password string) bool {
	usable := hash != "" && len(password) <= maxPasswordBytes
	if !usable {
		hash = decoyHash
	}
	return bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) == nil && usable
}

// ChangePassword replaces the caller's password and tokens.
func (s *Service) ChangePassword(ctx context.Context, caller Caller, current, next, address string) (Tokens, error) {
	if err := caller.Check(Write, caller.user().Subject()); err != nil {
		return Tokens{}, err
	}
	found, err := s.verify(ctx, caller.Email, current, address)
	switch {
	case errors.Is(err, errBadLogin):
		return Tokens{}, model.Invalidf("currentPassword does not match")
	case err != nil:
		return Tokens{}, err
	case next == current:
		return Tokens{}, model.Invalidf("newPassword must differ from currentPassword")
	}
	return s.choosePassword(ctx, found, next, audit.CredentialsUpdated)
}

// choosePassword sets a user's own choice and starts a session. It gives
// errExpired if the user's tokens were revoked after holder was read.
func (s *Service) choosePassword(ctx context.Context, holder account, password, action string) (Tokens, error) {
	settings, err := s.SecuritySettings(ctx)
	if err != nil {
		return Tokens{}, err
	}
	hash, err := hashPassword(password, settings.PasswordPolicy)
	if err != nil {
		return Tokens{}, err
	}
	err = s.db.Write(ctx, func(tx *db.Tx) error {
		if _, err := take[userCredentials](tx.Where("user_id = ? AND generation = ?", holder.ID, holder.Generation), errExpired); err != nil {
			return err
		}
		return storePassword(tx, holder.caller().Did(action, holder.Subject(), nil), hash)
	})
	if err != nil {
		return Tokens{}, err
	}
	holder.Generation++
	return s.issue(holder, session{id: uuid.NewString()})
}

// SetPassword is for whoever runs the server. It needs no old password, goes by
// the default policy and enables the user. Tokens stop working; API keys go on.
func (s *Service) SetPassword(ctx context.Context, email, password string) error {
	user, err := s.UserByEmail(ctx, email)
	if err != nil {
		return err
	}
	hash, err := hashPassword(password, defaultPolicy)
	if err != nil {
		return err
	}
	return s.db.Write(ctx, func(tx *db.Tx) error {
		if err := updateCredentials(tx, user.ID, "enabled = TRUE"); err != nil {
			return err
		}
		return storePassword(tx, Internal(user.TenantID).Did(audit.CredentialsUpdated, user.Subject(), nil), hash)
	})
}

// storePassword is for the user whom entry is about.
func storePassword(tx *db.Tx, entry audit.Entry, hash string) error {
	if err := updateCredentials(tx, entry.EntityID, "password_hash = ?, "+revokeTokens+", "+unlock, hash); err != nil {
		return err
	}
	revoking(tx, entry.EntityID)
	return audit.Record(tx, entry)
}
