package rest

import (
	"context"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

func (s *server) authRoutes() {
	handle(s, post("/api/auth/login", public, "Log in"), s.login)
	handle(s, post("/api/auth/token", public, "Trade a refresh token for new tokens"), s.refreshTokens)
	handle(s, post("/api/auth/changePassword", anyUser, "Change the caller's password"), s.changePassword)
	handle(s, get("/api/auth/user", anyUser, "Read the caller's user"), s.currentUser)
	handle(s, post("/api/user/{id}/operator/{operator}", sysAdmins, "Let a user control the pipeline, or no longer"), s.setOperator)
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

type userJSON struct {
	ID         *model.EntityID `json:"id"`
	TenantID   *model.EntityID `json:"tenantId"`
	CustomerID *model.EntityID `json:"customerId"`
	Name       string          `json:"name"`
	auth.User
}

func userToJSON(user auth.User) userJSON {
	return userJSON{
		User: user, Name: user.Email, ID: model.IDOf(auth.TypeUser, user.ID),
		TenantID: model.OwnerID(auth.TypeTenant, user.TenantID), CustomerID: model.OwnerID(auth.TypeCustomer, user.CustomerID),
	}
}

func (s *server) currentUser(ctx context.Context, _ *none) (userJSON, error) {
	caller := callerOf(ctx)
	user, err := s.Auth.User(ctx, caller, caller.UserID)
	return userToJSON(user), err
}

type operatorInput struct {
	IDPath
	Operator bool `path:"operator"`
}

func (s *server) setOperator(ctx context.Context, in *operatorInput) (userJSON, error) {
	user, err := s.Auth.SetOperator(ctx, callerOf(ctx), in.ID, in.Operator)
	return userToJSON(user), err
}
