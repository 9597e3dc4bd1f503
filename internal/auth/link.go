package auth

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/model"
)

// Purpose is what a link is for. It is also the scope of the link's token.
type Purpose string

// Activation sets a user's first password, and Reset a later one.
const (
	Activation Purpose = "ACTIVATION_TOKEN"
	Reset      Purpose = "RESET_TOKEN"
)

// Parameter is the name under which the token travels.
func (p Purpose) Parameter() string {
	if p == Activation {
		return "activateToken"
	}
	return "resetToken"
}

// Link lets whoever holds it set a user's password, so it must never be logged. Its token is
// signed and not stored; it ends with its time, or when the password or the email changes.
type Link struct {
	Purpose Purpose
	Email   string
	// Path goes after the server's address.
	Path     string
	Lifetime time.Duration
}

// OnLink names what mails links to users. send must not block, and must not take
// the server's address from a request. Set it before the first request.
func (s *Service) OnLink(send func(Link)) { s.sendLink = send }

func (a account) fits(purpose Purpose) error {
	switch activated := a.PasswordHash != ""; {
	case activated && purpose == Activation:
		return model.Invalidf("The user is already activated")
	case !activated && purpose == Reset:
		return model.Invalidf("The user is not activated yet: use the activation link")
	}
	return nil
}

func (s *Service) newLink(ctx context.Context, holder account, purpose Purpose) (Link, error) {
	settings, err := s.SecuritySettings(ctx)
	if err != nil {
		return Link{}, err
	}
	path, hours := "/api/noauth/activate", settings.ActivationHours
	if purpose == Reset {
		path, hours = "/api/noauth/resetPassword", settings.ResetHours
	}
	lifetime := time.Duration(hours) * time.Hour
	token, err := s.sign(newClaims(holder, session{}, string(purpose), lifetime))
	return Link{purpose, holder.Email, path + "?" + purpose.Parameter() + "=" + token, lifetime}, err
}

// IssueLink gives an administrator a link to pass on to a user.
func (s *Service) IssueLink(ctx context.Context, caller Caller, user uuid.UUID, purpose Purpose) (Link, error) {
	holder, err := s.handOver(ctx, caller, user, purpose.Parameter(), func(found account) error { return found.fits(purpose) })
	if err != nil {
		return Link{}, err
	}
	return s.newLink(ctx, holder, purpose)
}

// SendLink mails a link, if there is mail and the email has a user whom it fits. The caller is not told which.
func (s *Service) SendLink(ctx context.Context, email string, purpose Purpose) error {
	if s.sendLink == nil || !IsEmail(email) {
		return nil
	}
	holder, err := take[account](accounts(s.db.Read(ctx)).Where("email = ?", email), nil)
	if usable := holder.Enabled && holder.fits(purpose) == nil; err != nil || !usable {
		return err
	}
	link, err := s.newLink(ctx, holder, purpose)
	if err == nil {
		s.sendLink(link)
	}
	return err
}

func spentLink(purpose Purpose) error {
	return model.Invalidf("%s is not valid, has expired or has been used: ask for a new link", purpose.Parameter())
}

func (s *Service) linkHolder(ctx context.Context, token string, purpose Purpose) (account, error) {
	c, err := s.parse(token)
	if err != nil || c.scope() != string(purpose) {
		return account{}, spentLink(purpose)
	}
	query := accounts(s.db.Read(ctx)).Where("id = ? AND email = ? AND generation = ? AND enabled", c.UserID, c.Subject, c.Generation)
	return take[account](query, spentLink(purpose))
}

// CheckLink gives a model.ErrInvalid unless the token of a link can be used.
func (s *Service) CheckLink(ctx context.Context, token string, purpose Purpose) error {
	_, err := s.linkHolder(ctx, token, purpose)
	return err
}

// UseLink sets the password of a link's user, and logs the user in.
func (s *Service) UseLink(ctx context.Context, token string, purpose Purpose, password string) (Tokens, error) {
	holder, err := s.linkHolder(ctx, token, purpose)
	if err != nil {
		return Tokens{}, err
	}
	action := audit.CredentialsUpdated
	if purpose == Activation {
		action = audit.Activated
	}
	tokens, err := s.choosePassword(ctx, holder, password, action)
	if errors.Is(err, errExpired) {
		err = spentLink(purpose)
	}
	return tokens, err
}
