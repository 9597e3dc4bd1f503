package device

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/model"
)

// Peer is a live connection.
type Peer interface {
	// Call sends a call to the device, or to the device behind this gateway if call.Gateway is set. See rpc.Listener.
	Call(ctx context.Context, call model.RPC, written func()) error
	// Push hands over a change of shared attributes, of the device itself or in the gateway
	// form. It must not block: a peer that falls too far behind closes.
	Push(behind bool, body []byte)
	// Revoke ends the connection without waiting for it. No more of its input is taken.
	Revoke()
}

// Session is what one connection or request may do. It serves one goroutine at a time. A method's model.ErrInvalid
// is the device's fault, and any other error is transient. Methods that take a context count against the rate limits.
type Session struct {
	service *Service
	// device is as it was at login.
	device *model.Device
	sender *ingress.Sender
	peer   Peer
	revoke func()
	closed bool

	calls, pushes lease
	downloads     []download
	// turn is the room for a whole file that is being sent.
	turn lease
	// gateway is nil until the device acts as one.
	gateway *gateway
}

// lease ends something that is held, such as a subscription. It is nil while nothing is.
type lease func()

// replace lets the old one go only after the new one has begun, so that nothing falls between them.
func (l *lease) replace(next func()) {
	if *l != nil {
		(*l)()
	}
	*l = next
}

func (s *Session) open() {
	s.service.connections.Add(1)
	s.service.platform.Activity.Connected(s.device.ID)
	s.sender.OnNamed(func(device uuid.UUID, name string) { s.asGateway().named(device, name) })
	if s.device.Gateway {
		s.asGateway()
	}
}

// Close ends the session of a connection, and disconnects the devices behind it. Closing it again does nothing.
func (s *Session) Close() {
	if s.closed {
		return
	}
	s.closed = true
	s.ListenForCalls(false)
	s.WatchAttributes(false)
	s.turn.replace(nil)
	if s.gateway != nil {
		s.gateway.close()
	}
	s.service.sessions.remove(s.device.ID, s)
	s.service.platform.Activity.Disconnected(s.device.ID)
	s.service.connections.Add(-1)
}

// Device gives the device as it is now, or as it was at login once it has left its tenant.
func (s *Session) Device() *model.Device {
	if current := s.service.inTenant(s.device.TenantID, s.device.ID); current != nil {
		return current
	}
	return s.device
}

func (s *Service) inTenant(tenant, id uuid.UUID) *model.Device {
	if device := s.platform.Entities.Directory.Device(id); device != nil && device.TenantID == tenant {
		return device
	}
	return nil
}

// Sender takes the device's reports.
func (s *Session) Sender() *ingress.Sender { return s.sender }

// Ping notes that the device is alive.
func (s *Session) Ping() {
	s.service.seen(s.device.ID)
	s.turn.replace(nil)
}

func (s *Service) seen(device uuid.UUID) { s.platform.Activity.Seen(device, time.Now().UnixNano()) }

// begin is the start of each message that is no report.
func (s *Session) begin(ctx context.Context) error {
	s.Ping()
	return s.sender.Charge(ctx)
}

// Claim opens the time in which a customer can claim the device.
func (s *Session) Claim(ctx context.Context, request []byte) error {
	if err := s.begin(ctx); err != nil {
		return err
	}
	return s.service.platform.Provisioning.OfferClaim(ctx, s.Device(), trim(request))
}
