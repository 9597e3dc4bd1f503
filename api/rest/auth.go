package rest

import (
	"context"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"

	"github.com/millrace/millrace/internal/auth"
)

func (s *server) authRoutes() {
	handle(s, post("/api/auth/login", public, "Log in"), s.login)
	handle(s, post("/api/auth/token", public, "Trade a refresh token for new tokens"), s.refreshTokens)
	handle(s, post("/api/auth/changePassword", anyUser, "Change the caller's password"), s.changePassword)
	handle(s, post("/api/auth/login/public", public, "Log in as a visitor of a public customer"), s.loginPublic)
	handle(s, post("/api/auth/logout", anyUser, "Revoke the tokens of the caller's session"), s.logout)
	handle(s, get("/api/noauth/userPasswordPolicy", public, "Read what a password must be like"), s.passwordPolicy)
	handle(s, get("/api/admin/securitySettings", sysAdmins, "Read the password policy and the lockout settings"), s.securitySettings)
	handle(s, post("/api/admin/securitySettings", sysAdmins, "Replace the password policy and the lockout settings"), s.saveSecuritySettings)
	s.linkRoutes()
}

// Client is an input that tells where the request came from.
type Client struct{ address string }

// Resolve implements huma.Resolver.
func (c *Client) Resolve(ctx huma.Context) []error {
	c.address = humagin.Unwrap(ctx).ClientIP()
	return nil
}

type loginInput struct {
	Client
	Body struct {
		Username string `json:"username" doc:"The user's email."`
		Password string `json:"password"`
	}
}

func (s *server) login(ctx context.Context, in *loginInput) (auth.Tokens, error) {
	return s.Auth.Login(ctx, in.Body.Username, in.Body.Password, in.address)
}

type refreshInput struct {
	Body struct {
		RefreshToken string `json:"refreshToken"`
	}
}

func (s *server) refreshTokens(ctx context.Context, in *refreshInput) (auth.Tokens, error) {
	return s.Auth.Refresh(ctx, in.Body.RefreshToken)
}

type changePasswordInput struct {
	Client
	Body struct {
		CurrentPassword string `json:"currentPassword" required:"true"`
		NewPassword     string `json:"newPassword" required:"true"`
	}
}

func (s *server) changePassword(ctx context.Context, in *changePasswordInput) (auth.Tokens, error) {
	return s.Auth.ChangePassword(ctx, callerOf(ctx), in.Body.CurrentPassword, in.Body.NewPassword, in.address)
}

type publicLoginInput struct {
	Body struct {
		PublicID string `json:"publicId" doc:"The id of the public customer."`
	}
}

func (s *server) loginPublic(ctx context.Context, in *publicLoginInput) (auth.Tokens, error) {
	return s.Auth.LoginPublic(ctx, in.Body.PublicID)
}

func (s *server) logout(ctx context.Context, in *struct{ Client }) (none, error) {
	return none{}, s.Auth.Logout(ctx, callerOf(ctx), in.address)
}

func (s *server) passwordPolicy(ctx context.Context, _ *none) (auth.PasswordPolicy, error) {
	settings, err := s.Auth.SecuritySettings(ctx)
	return settings.PasswordPolicy, err
}

func (s *server) securitySettings(ctx context.Context, _ *none) (auth.SecuritySettings, error) {
	return s.Auth.SecuritySettings(ctx)
}

func (s *server) saveSecuritySettings(ctx context.Context, in *struct{ Body auth.SecuritySettings }) (auth.SecuritySettings, error) {
	return s.Auth.SaveSecuritySettings(ctx, callerOf(ctx), in.Body)
}
