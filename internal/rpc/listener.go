package rpc

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

// Listener takes calls to a device.
type Listener interface {
	// Call calls written once the call is on its way, which lets the next one follow, and returns by the end of ctx.
	// It gives nil once the call is delivered (a PUBACK, or written at QoS 0), model.ErrNotListening if nothing was sent,
	// and a *model.CallerError if the call can never be. After any other error the device may or may not have the call.
	Call(ctx context.Context, call model.RPC, written func()) error
}

// listeners has each device's newest registration.
type listeners map[uuid.UUID]*registration

// registration is a link in a chain, which is smaller than a slice for the usual single listener.
type registration struct {
	Listener
	device uuid.UUID
	older  *registration
}

func (all listeners) add(device uuid.UUID, l Listener) *registration {
	r := &registration{l, device, all[device]}
	all[device] = r
	return r
}

func (all listeners) remove(r *registration) {
	switch newest := all[r.device]; {
	case newest == r && r.older == nil:
		delete(all, r.device)
	case newest == r:
		all[r.device] = r.older
	default:
		for newer := newest; newer != nil; newer = newer.older {
			if newer.older == r {
				newer.older = r.older
			}
		}
	}
}

func (r *registration) andOlder() (chain []Listener) {
	for ; r != nil; r = r.older {
		chain = append(chain, r.Listener)
	}
	return chain
}

// Listen makes l the first to be offered the device's calls, and has the pending ones sent now.
// It never blocks, and l is never called on the goroutine of Listen or cancel.
//
// A device behind a gateway has a listener of its own, which gets calls without a Gateway and gives them
// the gateway's form itself. A gateway's connection should also call ListenAsGateway.
func (s *Service) Listen(device uuid.UUID, l Listener) (cancel func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.listeners.add(device, l)
	if pending := s.lines[device]; pending != nil {
		pending.unpause()
		s.advance(device)
	}
	return func() { s.update(r.device, func() { s.listeners.remove(r) }) }
}

// ListenAsGateway has l offered the commands whose Gateway is gateway, when their device has no listener
// that takes them. So a command reaches a device that the gateway has not named since it reconnected.
func (s *Service) ListenAsGateway(gateway uuid.UUID, l Listener) (cancel func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.gateways.add(gateway, l)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.gateways.remove(r)
	}
}

// SendRPC delivers a command of the outbox, which it neither stores nor queues: to the device's listeners, or else
// to those of call.Gateway. If none takes it, the error is model.ErrNotListening, at once.
func (s *Service) SendRPC(ctx context.Context, call model.RPC) error {
	call, err := screen(call)
	if err != nil {
		return err
	}
	s.mu.Lock()
	own, relays := s.listeners[call.DeviceID].andOlder(), s.gateways[call.Gateway].andOlder()
	s.mu.Unlock()
	direct := call
	direct.Gateway = uuid.Nil
	if err = offer(ctx, own, direct, func() {}); errors.Is(err, model.ErrNotListening) {
		err = offer(ctx, relays, call, func() {})
	}
	return err
}

// offer tries listeners until one is listening.
func offer(ctx context.Context, listeners []Listener, call model.RPC, written func()) error {
	for _, l := range listeners {
		if ctx.Err() != nil {
			return errors.Join(model.ErrNotListening, ctx.Err())
		}
		if err := l.Call(ctx, call, written); !errors.Is(err, model.ErrNotListening) {
			return err
		}
	}
	return model.ErrNotListening
}

// dismissListeners is called with mu held. A gateway that goes on listening for
// a device that has moved would otherwise get the calls of another tenant.
func (s *Service) dismissListeners(device uuid.UUID) {
	for _, l := range s.listeners[device].andOlder() {
		if p, ok := l.(*poll); ok {
			p.end(model.Forbiddenf("The device has been deleted"))
		}
	}
	delete(s.listeners, device)
}

// poll is a listener for one call.
type poll struct {
	// calls has no buffer, so that a call is either taken or not sent.
	calls chan model.RPC
	ended <-chan struct{}
	end   context.CancelCauseFunc
}

func (p *poll) Call(ctx context.Context, call model.RPC, _ func()) error {
	select {
	case p.calls <- call:
		return nil
	case <-p.ended:
	case <-ctx.Done():
	}
	return model.ErrNotListening
}

// Poll waits for the device's next call, which then counts as delivered. The error
// is that of ctx, or a model.ErrForbidden if the device is deleted meanwhile.
func (s *Service) Poll(ctx context.Context, device uuid.UUID) (model.RPC, error) {
	if err := ctx.Err(); err != nil {
		return model.RPC{}, err
	}
	open, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	p := &poll{calls: make(chan model.RPC), ended: open.Done(), end: end}
	defer s.Listen(device, p)()
	select {
	case call := <-p.calls:
		return call, nil
	case <-ctx.Done():
		return model.RPC{}, ctx.Err()
	case <-p.ended:
		return model.RPC{}, context.Cause(open)
	}
}
