// Package auth knows who is calling and what they may do: users, passwords,
// tokens, API keys and permissions. While the database answers it goes by no
// cache, so a change made by another process holds at once.
package auth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// The ways in which authentication fails. Each comes as a model.CallerError.
var (
	ErrUnauthenticated = errors.New("authentication failed")
	ErrTokenExpired    = errors.New("token expired")
	ErrWeakPassword    = errors.New("password breaks the policy")
	ErrTooManyAttempts = errors.New("too many failed logins")
)

func unauthenticated(message string) error {
	return &model.CallerError{Kind: ErrUnauthenticated, Message: message}
}

// Service is safe for concurrent use.
type Service struct {
	db       db.DB
	secret   []byte
	attempts *attempts
	recent   recentOperators
	sendLink func(Link)
}

type signingKey struct {
	Purpose string
	Secret  []byte
}

// Open loads the key that signs tokens, and makes it on first use.
func Open(ctx context.Context, database db.DB) (*Service, error) {
	var key signingKey
	err := database.Write(ctx, func(tx *db.Tx) error {
		fresh := signingKey{Purpose: "jwt", Secret: randomBytes(64)}
		if err := tx.Clauses(clause.OnConflict{DoNothing: true}).Create(&fresh).Error; err != nil {
			return err
		}
		return tx.Take(&key, "purpose = ?", fresh.Purpose).Error
	})
	if err != nil {
		return nil, fmt.Errorf("load the token signing key: %w", err)
	}
	return &Service{db: database, secret: key.Secret, attempts: newAttempts()}, nil
}

// Authenticate finds the caller from an authorization header: "Bearer <token>" or "ApiKey <value>".
func (s *Service) Authenticate(ctx context.Context, header string) (Caller, error) {
	scheme, value, _ := strings.Cut(strings.TrimSpace(header), " ")
	var found account
	var err error
	switch value = strings.TrimSpace(value); strings.ToLower(scheme) {
	case "bearer":
		found, err = s.tokenHolder(ctx, value, false)
	case "apikey":
		found, err = s.keyHolder(ctx, value)
	default:
		err = unauthenticated(`Authentication failed: send the header "X-Authorization: Bearer <token>" or "X-Authorization: ApiKey <key>"`)
	}
	if found.Operator {
		found.revoked = s.db.Announced(revocationTopic(found.ID))
	}
	s.recent.note(header, found, err)
	if err != nil {
		return Caller{}, err
	}
	return found.caller(), nil
}

func randomBytes(count int) []byte {
	random := make([]byte, count)
	_, _ = rand.Read(random) // never fails
	return random
}

// take reads the one row that query finds, and gives missing if there is none.
func take[T any](query *gorm.DB, missing error) (row T, err error) {
	switch err := query.Take(&row).Error; {
	case errors.Is(err, gorm.ErrRecordNotFound):
		return row, missing
	case err != nil:
		return row, fmt.Errorf("read %T: %w", row, err)
	}
	return row, nil
}
