package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

const (
	accessLifetime  = 9000 * time.Second
	refreshLifetime = 7 * 24 * time.Hour
	refreshScope    = "REFRESH_TOKEN"
)

// errExpired is also the answer to a wrong signature: it makes ThingsBoard's clients log in again.
var errExpired = &model.CallerError{Kind: ErrTokenExpired, Message: "Token has expired"}

// Tokens is the result of a login.
type Tokens struct {
	Token        string `json:"token" doc:"Send as X-Authorization: Bearer <token>."`
	RefreshToken string `json:"refreshToken"`
}

// claims are ThingsBoard's, plus the generation. Only the user's id, the
// scope and the generation are trusted: the rest is read from the database.
type claims struct {
	jwt.RegisteredClaims
	UserID     uuid.UUID `json:"userId"`
	Scopes     []string  `json:"scopes"`
	SessionID  string    `json:"sessionId"`
	IsPublic   bool      `json:"isPublic"`
	Generation int64     `json:"generation"`

	FirstName  *string   `json:"firstName,omitempty"`
	LastName   *string   `json:"lastName,omitempty"`
	Enabled    bool      `json:"enabled,omitempty"`
	TenantID   uuid.UUID `json:"tenantId,omitzero"`
	CustomerID uuid.UUID `json:"customerId,omitzero"`
}

func newClaims(holder account, session, scope string, lifetime time.Duration) claims {
	now := time.Now()
	return claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Subject: holder.Email, Issuer: "millrace",
			IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(lifetime)),
		},
		UserID: holder.ID, Scopes: []string{scope}, SessionID: session, Generation: holder.Generation,
	}
}

func (s *Service) issue(holder account, session string) (tokens Tokens, err error) {
	access := newClaims(holder, session, string(holder.Authority), accessLifetime)
	access.FirstName, access.LastName, access.Enabled = holder.FirstName, holder.LastName, true
	access.TenantID, access.CustomerID = model.OrNobody(holder.TenantID), model.OrNobody(holder.CustomerID)
	refresh := newClaims(holder, session, refreshScope, refreshLifetime)
	refresh.ID = uuid.NewString()

	if tokens.Token, err = s.sign(access); err == nil {
		tokens.RefreshToken, err = s.sign(refresh)
	}
	return tokens, err
}

func (s *Service) sign(c claims) (string, error) {
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS512, c).SignedString(s.secret)
	if err != nil {
		return "", fmt.Errorf("sign token of %s: %w", c.Subject, err)
	}
	return token, nil
}

// Refresh trades a refresh token for new tokens.
func (s *Service) Refresh(ctx context.Context, refreshToken string) (Tokens, error) {
	holder, session, err := s.tokenHolder(ctx, refreshToken, true)
	if err != nil {
		return Tokens{}, err
	}
	return s.issue(holder, session)
}

func (s *Service) tokenHolder(ctx context.Context, token string, refresh bool) (holder account, session string, err error) {
	var c claims
	_, err = jwt.ParseWithClaims(token, &c, func(*jwt.Token) (any, error) { return s.secret, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS512.Alg()}), jwt.WithExpirationRequired())
	switch {
	case errors.Is(err, jwt.ErrTokenExpired), errors.Is(err, jwt.ErrTokenSignatureInvalid):
		return account{}, "", errExpired
	case err != nil:
		return account{}, "", unauthenticated("Invalid token: it is not a JWT from /api/auth/login")
	case slices.Contains(c.Scopes, refreshScope) != refresh:
		return account{}, "", unauthenticated("Invalid token: token and refreshToken cannot stand in for each other")
	}
	holder, err = take[account](s.accounts(ctx).Where("id = ? AND generation = ?", c.UserID, c.Generation), errExpired)
	holder.expires = c.ExpiresAt.Time
	return holder, c.SessionID, err
}
