package auth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/google/uuid"
	"golang.org/x/crypto/bcrypt"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const (
	minPasswordLength = 6
	maxPasswordBytes  = 72 // all that bcrypt reads

	// decoyHash is compared where there is no hash, so that an unknown email
	// takes as long as a wrong password. It has bcrypt.DefaultCost.
	decoyHash = "$2a$10$....................................................."
)

var errBadLogin = unauthenticated("Invalid username or password")

// GeneratePassword makes a password of 26 letters and digits.
func GeneratePassword() string { return rand.Text() }

func hashPassword(password string) (string, error) {
	if utf8.RuneCountInString(password) < minPasswordLength || len(password) > maxPasswordBytes {
		message := fmt.Sprintf("The password must have at least %d characters and at most %d bytes", minPasswordLength, maxPasswordBytes)
		return "", &model.CallerError{Kind: ErrWeakPassword, Message: message}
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

// Login trades a password for tokens. Failures are counted by email and by
// the client's address, whether or not the email has a user.
func (s *Service) Login(ctx context.Context, email, password, address string) (Tokens, error) {
	found, err := s.verify(ctx, email, password, address)
	if err != nil {
		return Tokens{}, err
	}
	return s.issue(found, uuid.NewString())
}

func (s *Service) verify(ctx context.Context, email, password, address string) (found account, err error) {
	if !db.Storable(email) || len(email) > maxTextBytes {
		return account{}, errBadLogin
	}
	found, err = take[account](s.accounts(ctx).Where("email = ?", email), errBadLogin)
	if err != nil && !errors.Is(err, errBadLogin) {
		return account{}, err
	}
	return found, s.attempts.try(ctx, origin{email, address}, func() bool { return matches(found.PasswordHash, password) })
}

// ChangePassword replaces the caller's password and tokens.
func (s *Service) ChangePassword(ctx context.Context, caller Caller, current, next, address string) (Tokens, error) {
	found, err := s.verify(ctx, caller.Email, current, address)
	switch {
	case errors.Is(err, errBadLogin):
		return Tokens{}, model.Invalidf("currentPassword does not match")
	case err != nil:
		return Tokens{}, err
	case next == current:
		return Tokens{}, model.Invalidf("newPassword must differ from currentPassword")
	}
	if found.Generation, err = s.storePassword(ctx, caller, found.User, next); err != nil {
		return Tokens{}, err
	}
	return s.issue(found, uuid.NewString())
}

// SetPassword replaces a password without asking for the old one. The user's
// tokens stop working; API keys go on.
func (s *Service) SetPassword(ctx context.Context, email, password string) error {
	user, err := s.UserByEmail(ctx, email)
	if err == nil {
		_, err = s.storePassword(ctx, Internal(user.TenantID), user, password)
	}
	return err
}

func (s *Service) storePassword(ctx context.Context, caller Caller, user User, password string) (generation int64, err error) {
	hash, err := hashPassword(password)
	if err != nil {
		return 0, err
	}
	err = s.db.Write(ctx, func(tx *db.Tx) error {
		const update = "UPDATE user_credentials SET password_hash = ?, generation = generation + 1 WHERE user_id = ? RETURNING generation"
		if err := tx.Raw(update, hash, user.ID).Scan(&generation).Error; err != nil {
			return fmt.Errorf("store password of %s: %w", user.Email, err)
		}
		Revoking(tx, user.ID)
		return audit.Record(tx, caller.Did(audit.CredentialsUpdated, user.Subject(), nil))
	})
	return generation, err
}
