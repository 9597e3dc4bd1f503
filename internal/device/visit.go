package device

import (
	"context"
	"errors"
	"net/netip"

	"github.com/millrace/millrace/internal/model"
)

// ErrNothingCame ends a poll whose time is up, or whose server is shutting down.
var ErrNothingCame = errors.New("nothing came in time")

// Visit is the session of a single request, which needs no closing. It has no
// Peer, so it polls; and at a rate limit it gets an *ingress.LimitError.
type Visit struct {
	Session
	token string
}

// Visit admits a request by its access token, or gives ErrBadCredentials.
func (s *Service) Visit(ctx context.Context, token string, address netip.Addr) (*Visit, error) {
	device := s.platform.Entities.Directory.DeviceByToken(token)
	if device == nil {
		s.refusals.slow(ctx, address)
		return nil, ErrBadCredentials
	}
	s.platform.Provisioning.Used(device.ID)
	return &Visit{Session{service: s, device: device, sender: s.intake.Sender(device.ID).Impatient()}, token}, nil
}

// NextCall waits for a call, and gives {"id","method","params"}.
func (v *Visit) NextCall(ctx context.Context) ([]byte, error) {
	return v.poll(ctx, func(ctx context.Context) ([]byte, error) {
		if err := v.begin(ctx); err != nil {
			return nil, err
		}
		call, err := v.service.platform.Calls.Poll(ctx, v.device.ID)
		if err != nil {
			return nil, err
		}
		return encode(numbered(call)), nil
	})
}

// NextChange waits for a change of the shared attributes.
func (v *Visit) NextChange(ctx context.Context) ([]byte, error) {
	return v.poll(ctx, func(ctx context.Context) ([]byte, error) {
		next := make(mailbox, 1)
		defer v.service.watchShared(v.device.ID, func(change any) { next.put(encode(change)) })()
		if err := v.begin(ctx); err != nil {
			return nil, err
		}
		return next.take(ctx)
	})
}

// AskAndWait makes a call of the device's own, and waits for the answer.
func (v *Visit) AskAndWait(ctx context.Context, request []byte) ([]byte, error) {
	return v.poll(ctx, func(ctx context.Context) ([]byte, error) {
		answer := make(mailbox, 1)
		if err := v.Ask(ctx, 0, request, answer.put); err != nil {
			return nil, err
		}
		return answer.take(ctx)
	})
}

// poll runs wait until ctx ends or the server shuts down, which give ErrNothingCame,
// or the device's credentials change (ErrBadCredentials), or it is deleted (a model.ErrForbidden).
func (v *Visit) poll(ctx context.Context, wait func(context.Context) ([]byte, error)) ([]byte, error) {
	s := v.service
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	defer context.AfterFunc(s.shutdown, func() { end(nil) })()
	v.revoke = func() { end(ErrBadCredentials) }
	if err := s.enlist(&v.Session, &Login{Username: v.token}); err != nil {
		return nil, err
	}
	defer s.sessions.remove(v.device.ID, &v.Session)
	switch body, err := wait(ctx); {
	case err == nil || ctx.Err() == nil:
		return body, err
	case s.inTenant(v.device.TenantID, v.device.ID) == nil:
		return nil, model.Forbiddenf("The device has been deleted, or has moved to another tenant")
	case errors.Is(context.Cause(ctx), ErrBadCredentials):
		return nil, ErrBadCredentials
	}
	return nil, ErrNothingCame
}

// mailbox keeps the first body that it is given.
type mailbox chan []byte

func (m mailbox) put(body []byte) {
	select {
	case m <- body:
	default:
	}
}

func (m mailbox) take(ctx context.Context) ([]byte, error) {
	select {
	case body := <-m:
		return body, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
