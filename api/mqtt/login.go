package mqtt

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/device"
)

const (
	// defaultKeepAlive, in seconds, is for clients that ask for none. It is ThingsBoard's idle limit.
	defaultKeepAlive = 600
	// maxLoginWait is how long a login waits out a rate limit before it is refused.
	maxLoginWait = 5 * time.Second
	// forever is the longest lifetime that an MQTT 5 session can ask for.
	forever = math.MaxUint32 * time.Second
)

var errRateLimited = errors.New("a rate limit holds")

// connect admits the client, or sends it a refusal.
func (c *connection) connect(packet *packets.Packet) error {
	if c.accepted {
		return packets.ErrProtocolViolationSecondConnect
	}
	c.readConnect(packet)
	if code := packet.ConnectValidate(); code != packets.CodeSuccess {
		return c.refuse(code)
	}
	if string(packet.Connect.Username) == provisionLogin || packet.Connect.ClientIdentifier == provisionLogin {
		return c.admitToProvisioning()
	}
	if err := c.login(&packet.Connect); err != nil {
		return fmt.Errorf("%w: %w", c.refuse(c.refusal(err, &packet.Connect)), err)
	}
	c.startKeepAlive()
	resumed := c.server.sessions.join(c)
	c.follow(subscriptions{}, *c.subscriptions.Load())
	return c.accept(resumed && packet.ProtocolVersion >= 4) // MQTT 3.1 has no such flag
}

// readConnect notes what the client asked for, and takes out of the packet
// what mochi would keep to no purpose or wrongly refuse.
func (c *connection) readConnect(packet *packets.Packet) {
	connect := &packet.Connect
	connect.WillFlag, connect.WillRetain = false, false
	connect.PasswordFlag = len(connect.Password) > 0
	connect.ClientIdentifier = strings.Clone(connect.ClientIdentifier)
	packet.Properties.User, packet.Properties.AuthenticationMethod, packet.Properties.AuthenticationData = nil, "", nil
	c.client.ParseConnect("mqtt", *packet)
	c.client.Properties.Username = nil
	c.v5 = packet.ProtocolVersion == 5
	c.out.limit(packet.Properties.ReceiveMaximum)

	c.session.key.client = clientOf(connect.ClientIdentifier)
	c.session.resume = !connect.Clean && connect.ClientIdentifier != ""
	switch {
	case c.v5 && packet.Properties.SessionExpiryInterval > 0:
		c.session.key.client = clientOf(c.client.ID) // which mochi has assigned, if the client gave none
		c.session.lifetime = time.Duration(packet.Properties.SessionExpiryInterval) * time.Second
	case !c.v5 && c.session.resume:
		c.session.lifetime = forever
	}
}

func (c *connection) login(connect *packets.ConnectParams) error {
	login := device.Login{
		Username: string(connect.Username), Password: string(connect.Password), ClientID: connect.ClientIdentifier,
		Certificates: c.certificates(), Address: c.address(),
	}
	session, err := c.server.config.Devices.Connect(c.ctx, login, c)
	if err != nil {
		return err
	}
	c.device, c.sender, c.session.key.device = session, session.Sender(), session.Device().ID
	c.server.anonymous.release()

	ctx, cancel := context.WithTimeoutCause(c.ctx, maxLoginWait, errRateLimited)
	defer cancel()
	if err := c.sender.Charge(ctx); err != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	return nil
}

func (c *connection) certificates() []*x509.Certificate {
	if secure, ok := c.socket.(interface{ ConnectionState() tls.ConnectionState }); ok {
		return secure.ConnectionState().PeerCertificates
	}
	return nil
}

// address is invalid for a client that did not come over IP.
func (c *connection) address() netip.Addr {
	remote, _ := netip.ParseAddrPort(c.client.Net.Remote)
	return remote.Addr().Unmap()
}

func (c *connection) startKeepAlive() {
	state := &c.client.State
	if state.Keepalive == 0 {
		state.Keepalive, state.ServerKeepalive = defaultKeepAlive, true
	}
	_ = c.socket.SetDeadline(time.Time{})
	c.watchdog.start(time.Duration(state.Keepalive)*time.Second, func() { c.stop(packets.ErrKeepAliveTimeout) })
}

// accept sends the CONNACK, which no message may overtake.
func (c *connection) accept(sessionPresent bool) error {
	c.accepted = true
	defer c.out.resume()
	return c.server.protocol.SendConnack(c.client, packets.CodeSuccess, sessionPresent, nil)
}

// refuse sends a CONNACK that says no, and returns the reason.
func (c *connection) refuse(reason packets.Code) error {
	sent := reason
	if !c.v5 {
		sent = returnCodeV3(reason)
	}
	_ = c.server.protocol.SendConnack(c.client, sent, false, nil) // the connection ends either way
	return reason
}

// refusal gives ThingsBoard's reason code.
func (c *connection) refusal(err error, connect *packets.ConnectParams) packets.Code {
	switch {
	case errors.Is(err, device.ErrTooManyConnections), errors.Is(err, errRateLimited):
		return packets.ErrConnectionRateExceeded
	case !errors.Is(err, device.ErrBadCredentials):
		return packets.ErrServerUnavailable
	case len(c.certificates()) > 0:
		return packets.ErrNotAuthorized
	case len(connect.Username) > 0 || len(connect.Password) > 0:
		return packets.ErrBadUsernameOrPassword
	case strings.TrimSpace(connect.ClientIdentifier) != "":
		return packets.ErrClientIdentifierNotValid
	default:
		return packets.ErrNotAuthorized
	}
}

func returnCodeV3(reason packets.Code) packets.Code {
	switch reason {
	case packets.ErrNotAuthorized, packets.ErrBadUsernameOrPassword:
		return packets.Err3NotAuthorized
	case packets.ErrClientIdentifierNotValid:
		return packets.Err3ClientIdentifierNotValid
	case packets.ErrConnectionRateExceeded, packets.ErrServerUnavailable:
		return packets.Err3ServerUnavailable
	default:
		return packets.Err3UnsupportedProtocolVersion
	}
}
