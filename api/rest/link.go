package rest

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

func (s *server) linkRoutes() {
	s.handlePlain(get("/api/user/{id}/activationLink", administrators, "Make a user's activation link, as text"), withPathID(s.activationLink))
	handle(s, get("/api/user/{id}/activationLinkInfo", administrators, "Make a user's activation link"), s.linkInfo(auth.Activation))
	handle(s, get("/api/user/{id}/passwordResetLinkInfo", administrators, "Make a link that resets a user's password"), s.linkInfo(auth.Reset))
	s.handlePlain(get("/api/noauth/activate", public, "Follow an activation link"), s.followLink(auth.Activation, "/login/createPassword"))
	s.handlePlain(get("/api/noauth/resetPassword", public, "Follow a reset link"), s.followLink(auth.Reset, "/login/resetPassword"))
	handle(s, post("/api/noauth/activate", public, "Set a first password, and log in"), s.activate)
	handle(s, post("/api/noauth/resetPassword", public, "Set a new password with the token of a reset link"), s.resetPassword)
	handle(s, post("/api/noauth/resetPasswordByEmail", public, "Ask for a reset link by mail"), s.requestReset)
}

// baseURL is the server as this caller reached it. It is fit only for an answer to that caller.
func baseURL(request *http.Request) string {
	if request.TLS != nil || request.Header.Get("X-Forwarded-Proto") == "https" {
		return "https://" + request.Host
	}
	return "http://" + request.Host
}

func (s *server) activationLink(c *gin.Context, id uuid.UUID) error {
	ctx := c.Request.Context()
	link, err := s.Auth.IssueLink(ctx, callerOf(ctx), id, auth.Activation)
	if err == nil {
		c.Data(http.StatusOK, textType, []byte(baseURL(c.Request)+link.Path))
	}
	return err
}

type linkInput struct {
	IDPath
	base string
}

// Resolve implements huma.Resolver.
func (in *linkInput) Resolve(ctx huma.Context) []error {
	in.base = baseURL(humagin.Unwrap(ctx).Request)
	return nil
}

type linkJSON struct {
	Value string `json:"value"`
	TTLMs int64  `json:"ttlMs"`
}

func (s *server) linkInfo(purpose auth.Purpose) func(context.Context, *linkInput) (linkJSON, error) {
	return func(ctx context.Context, in *linkInput) (linkJSON, error) {
		link, err := s.Auth.IssueLink(ctx, callerOf(ctx), in.ID, purpose)
		return linkJSON{in.base + link.Path, link.Lifetime.Milliseconds()}, err
	}
}

// followLink sends a browser on to the page that asks for the password.
func (s *server) followLink(purpose auth.Purpose, page string) gin.HandlerFunc {
	return func(c *gin.Context) {
		token := c.Query(purpose.Parameter())
		switch err := s.Auth.CheckLink(c.Request.Context(), token, purpose); {
		case errors.Is(err, model.ErrInvalid):
			fail(c, newError(http.StatusConflict, codeBadRequest, err.Error()))
		case err != nil:
			fail(c, err)
		default:
			c.Redirect(http.StatusSeeOther, page+"?"+url.Values{purpose.Parameter(): {token}}.Encode())
		}
	}
}

type activateInput struct {
	Body struct {
		ActivateToken string `json:"activateToken" required:"true"`
		Password      string `json:"password" required:"true"`
	}
}

func (s *server) activate(ctx context.Context, in *activateInput) (auth.Tokens, error) {
	return s.Auth.UseLink(ctx, in.Body.ActivateToken, auth.Activation, in.Body.Password)
}

type resetPasswordInput struct {
	Body struct {
		ResetToken string `json:"resetToken" required:"true"`
		Password   string `json:"password" required:"true"`
	}
}

func (s *server) resetPassword(ctx context.Context, in *resetPasswordInput) (none, error) {
	_, err := s.Auth.UseLink(ctx, in.Body.ResetToken, auth.Reset, in.Body.Password)
	return none{}, err
}

type requestResetInput struct {
	Body struct {
		Email string `json:"email" required:"true"`
	}
}

func (s *server) requestReset(ctx context.Context, in *requestResetInput) (none, error) {
	return none{}, s.Auth.SendLink(ctx, in.Body.Email, auth.Reset)
}
