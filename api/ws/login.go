package ws

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/coder/websocket"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

// The codes of the first three are ThingsBoard's.
var (
	errNoToken       = closing(websocket.StatusPolicyViolation, "Send authCmd with a token in the first frame, or add ?token= to the URL")
	errBadFrameToken = closing(websocket.StatusInvalidFramePayloadData, "The token in authCmd is invalid or has expired: get one from /api/auth/login")
	errBadURLToken   = closing(websocket.StatusInternalError, "The token in the URL is invalid or has expired: get one from /api/auth/login")
	errTokenEnded    = closing(websocket.StatusPolicyViolation, "The token has expired or was revoked: connect with a new one")
	errCannotCheck   = closing(websocket.StatusTryAgainLater, "Permissions cannot be checked now: try again later")
)

// logIn finds the caller, and gives the commands that came with the token.
func (s *session) logIn(urlToken string) ([]command, error) {
	if urlToken != "" {
		s.token = urlToken
		if err := s.authenticate(s.link.ctx, errBadURLToken); err != nil {
			return nil, err
		}
		s.link.listen(maxFrameBytes)
		return nil, nil
	}
	s.link.listen(maxLoginFrameBytes)
	var first frame
	select {
	case text := <-s.link.frames:
		first = decodeFrame(text)
	case <-time.After(s.timing.login):
	case <-s.link.ctx.Done():
	}
	if s.token = first.token; s.token == "" {
		return nil, errNoToken
	}
	return first.commands, s.authenticate(s.link.ctx, errBadFrameToken)
}

// authenticate gives refusal if the token does not hold.
func (s *session) authenticate(ctx context.Context, refusal error) error {
	caller, err := s.Auth.Authenticate(ctx, "Bearer "+s.token)
	if _, refused := errors.AsType[*model.CallerError](err); refused {
		return refusal
	}
	if err != nil {
		return s.cannotCheck(err)
	}
	s.caller = caller
	return nil
}

func (s *session) cannotCheck(err error) error {
	if s.link.ctx.Err() == nil {
		slog.Warn("WebSocket closed: permissions cannot be checked", "error", err)
	}
	return errCannotCheck
}

// recheck ends the session if its token no longer holds, and takes from its subscriptions what the caller may no longer read.
func (s *session) recheck() {
	ctx, cancel := context.WithTimeout(s.link.ctx, s.timing.patience)
	defer cancel()
	if err := s.authenticate(ctx, errTokenEnded); err != nil {
		s.link.end(err)
		return
	}
	var shown []model.EntityID
	for _, sub := range s.open {
		shown = append(shown, sub.shown...)
	}
	subjects, err := s.Entities.Subjects(ctx, shown)
	if err != nil {
		s.link.end(s.cannotCheck(err))
		return
	}
	for _, sub := range s.open {
		for _, id := range sub.shown {
			if subject, exists := subjects[id.ID]; !exists || s.caller.Check(auth.Read, subject) != nil {
				s.attempt(sub, sub.onLoss)
				break
			}
		}
	}
}
