package auth

import (
	"context"
	"errors"
	"fmt"
	"strings"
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

// claims are ThingsBoard's, plus generation and impersonated. What the user
// may do is never taken from them: it is read from the database.
type claims struct {
	jwt.RegisteredClaims
	UserID       uuid.UUID `json:"userId"`
	Scopes       []string  `json:"scopes"`
	SessionID    string    `json:"sessionId"`
	IsPublic     bool      `json:"isPublic"`
	Generation   int64     `json:"generation"`
	Impersonated bool      `json:"impersonated,omitempty"`

	FirstName  *string   `json:"firstName,omitempty"`
	LastName   *string   `json:"lastName,omitempty"`
	Enabled    bool      `json:"enabled,omitempty"`
	TenantID   uuid.UUID `json:"tenantId,omitzero"`
	CustomerID uuid.UUID `json:"customerId,omitzero"`
}

func (c claims) scope() string { return strings.Join(c.Scopes, " ") }

func newClaims(holder account, of session, scope string, lifetime time.Duration) claims {
	now := time.Now()
	return claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Subject: holder.Email, Issuer: "millrace",
			IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(lifetime)),
		},
		UserID: model.OrNobody(holder.ID), Scopes: []string{scope}, Generation: holder.Generation,
		SessionID: of.id, IsPublic: of.public, Impersonated: of.impersonated,
	}
}

func (s *Service) issue(holder account, of session) (tokens Tokens, err error) {
	access := newClaims(holder, of, string(holder.Authority), accessLifetime)
	access.FirstName, access.LastName, access.Enabled = holder.FirstName, holder.LastName, true
	access.TenantID, access.CustomerID = model.OrNobody(holder.TenantID), model.OrNobody(holder.CustomerID)
	refresh := newClaims(holder, of, refreshScope, refreshLifetime)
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
	holder, err := s.tokenHolder(ctx, refreshToken, true)
	if err == nil && !holder.session.public {
		// For the names, which authentication does not read.
		holder.User, err = take[User](s.db.Read(ctx).Where("id = ?", holder.ID), errExpired)
	}
	if err != nil {
		return Tokens{}, err
	}
	return s.issue(holder, holder.session)
}

var parser = jwt.NewParser(jwt.WithValidMethods([]string{jwt.SigningMethodHS512.Alg()}), jwt.WithExpirationRequired())

func (s *Service) parse(token string) (c claims, err error) {
	_, err = parser.ParseWithClaims(token, &c, func(*jwt.Token) (any, error) { return s.secret, nil })
	switch {
	case errors.Is(err, jwt.ErrTokenExpired), errors.Is(err, jwt.ErrTokenSignatureInvalid):
		return claims{}, errExpired
	case err != nil:
		return claims{}, unauthenticated("Invalid token: it is not a JWT from /api/auth/login")
	}
	return c, nil
}

func (s *Service) tokenHolder(ctx context.Context, token string, refresh bool) (holder account, _ error) {
	c, err := s.parse(token)
	switch {
	case err != nil:
		return account{}, err
	case c.SessionID == "" || (c.scope() == refreshScope) != refresh: // the token of a link has no session
		return account{}, unauthenticated("Invalid token: token, refreshToken and the token of a link cannot stand in for each other")
	case c.IsPublic:
		holder, err = s.holder(ctx, errExpired, byPublicID, c.Subject)
	default:
		holder, err = s.holder(ctx, errExpired, byToken, c.UserID, c.Generation, c.SessionID)
	}
	holder.Generation, holder.Expires = c.Generation, c.ExpiresAt.UnixMilli()
	holder.session = session{id: c.SessionID, impersonated: c.Impersonated, public: c.IsPublic}
	return holder, err
}
