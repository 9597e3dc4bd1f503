package device

import (
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/netip"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/provision"
)

// maxPerDevice keeps a device that leaks connections from using up everybody's sockets.
const maxPerDevice = 1024

// The reasons for which a login is refused.
var (
	ErrBadCredentials     = errors.New("credentials match no device")
	ErrTooManyConnections = errors.New("device has too many connections")
	ErrWrongTransport     = errors.New("the device's profile is for another transport")
)

// Strangers must not flood the log. What they sent stays out of it, as it may be a token with one letter wrong.
var logRefusal = rate.Sometimes{First: 10, Interval: 10 * time.Second}

// Login is what an MQTT client says of itself.
type Login struct {
	Username, Password, ClientID string
	// Certificates, leaf first, are those whose key the client has proved to hold. They override the rest.
	Certificates []*x509.Certificate
	Address      netip.Addr
}

// Connect admits a connection. The transport charges it against the rate limits, and closes
// the session when the connection ends. peer may be called before Connect returns.
func (s *Service) Connect(ctx context.Context, login Login, peer Peer) (*Session, error) {
	device, err := s.authenticate(ctx, &login)
	if err != nil {
		return nil, err
	}
	profile := s.platform.Entities.Directory.Profile(device.ProfileID)
	if profile != nil && profile.TransportType != "DEFAULT" && profile.TransportType != "MQTT" {
		return nil, ErrWrongTransport
	}
	session := &Session{service: s, device: device, sender: s.intake.Sender(device.ID), peer: peer, revoke: peer.Revoke}
	if err := s.enlist(session, &login); err != nil {
		return nil, err
	}
	s.platform.Provisioning.Used(device.ID)
	session.open()
	return session, nil
}

func (s *Service) authenticate(ctx context.Context, login *Login) (device *model.Device, err error) {
	if device = s.owner(login); device == nil && len(login.Certificates) > 0 && isCurrent(login.Certificates[0]) {
		if device, err = s.platform.Provisioning.ByCertificate(ctx, login.Certificates); err != nil {
			return nil, err
		}
	}
	if device == nil {
		logRefusal.Do(func() {
			slog.Warn("a device's login was refused", "address", login.Address, "reason", ErrBadCredentials)
		})
		s.refusals.slow(ctx, login.Address)
		return nil, ErrBadCredentials
	}
	return device, nil
}

// owner finds the device whose credentials these are now.
func (s *Service) owner(login *Login) *model.Device {
	directory := s.platform.Entities.Directory
	if len(login.Certificates) > 0 {
		if !isCurrent(login.Certificates[0]) {
			return nil
		}
		return directory.DeviceByCertificate(login.Certificates[0])
	}
	if device := directory.DeviceByToken(login.Username); device != nil {
		return device
	}
	return directory.DeviceByBasic(login.ClientID, login.Username, login.Password)
}

func isCurrent(certificate *x509.Certificate) bool {
	now := time.Now()
	return !now.Before(certificate.NotBefore) && !now.After(certificate.NotAfter)
}

// enlist lets revoke find a session. It then looks again, as a revocation since the first look has missed it.
func (s *Service) enlist(session *Session, login *Login) (err error) {
	device := session.device
	if s.sessions.add(device.ID, session) > maxPerDevice {
		err = ErrTooManyConnections
	} else if again := s.owner(login); again == nil || again.ID != device.ID || again.TenantID != device.TenantID {
		err = ErrBadCredentials
	}
	if err != nil {
		s.sessions.remove(device.ID, session)
	}
	return err
}

// Provision answers a device that asks for credentials. A refusal is slowed like a bad login.
func (s *Service) Provision(ctx context.Context, address netip.Addr, request []byte) ([]byte, error) {
	response, err := s.platform.Provisioning.Provision(ctx, trim(request))
	if errors.Is(err, model.ErrInvalid) || err == nil && provision.Failed(response) {
		s.refusals.slow(ctx, address)
	}
	return response, err
}
