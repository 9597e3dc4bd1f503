package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/mqttwire"
)

// This is as much of an MQTT client as Millrace needs. A library's goroutines
// and acknowledgements for each message would cost more CPU than the whole pipeline.

const (
	connectTimeout = 10 * time.Second
	// lingerTimeout is how long the broker has to read the last acknowledgements.
	lingerTimeout    = time.Second
	defaultKeepAlive = 20 * time.Second

	// receiveMaximum is how many unacknowledged messages an MQTT 5 broker may send: many share an fsync.
	receiveMaximum = 8192
	// maxControlBytes bounds any packet but a PUBLISH.
	maxControlBytes = 256 << 10
	// These packet ids are far from those of commands.
	subscribeID, unsubscribeID = math.MaxUint16, math.MaxUint16 - 1
)

// sessionKind tells whether the broker is to keep the session after the connection.
type sessionKind bool

const (
	persistent sessionKind = true
	throwaway  sessionKind = false
)

// client is a connection that the broker has accepted. One goroutine reads; any may send.
type client struct {
	socket *socket
	conn   net.Conn // the socket, or TLS over it
	in     *mqttwire.Input
	v5     bool
	// welcome is the broker's CONNACK.
	welcome packets.Packet
	out     outgoing
}

func dial(ctx context.Context, p *plan, kind sessionKind) (*client, error) {
	password, passwordErr := p.password()
	secure, tlsErr := p.tlsConfig()
	if err := cmp.Or(passwordErr, tlsErr); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
	if err != nil {
		return nil, fmt.Errorf("%w; check url, and that the broker runs", err)
	}
	c := &client{socket: newSocket(tcp), v5: p.v5}
	if c.conn = c.socket; secure != nil {
		c.conn = tls.Client(c.socket, secure)
	}
	c.out = outgoing{conn: c.conn, abort: tcp.Close}
	c.in = mqttwire.NewInput(c.conn.Read)
	keep := context.AfterFunc(ctx, func() { _ = tcp.Close() })
	err = c.logIn(connectPacket(p, kind, password))
	if !keep() {
		return nil, fmt.Errorf("no answer to CONNECT: %w", ctx.Err())
	}
	if err != nil {
		_ = tcp.Close()
		return nil, err
	}
	return c, nil
}

func connectPacket(p *plan, kind sessionKind, password string) packets.Packet {
	packet := packets.Packet{
		Connect: packets.ConnectParams{
			ProtocolName: []byte("MQTT"), ClientIdentifier: p.ClientID, Keepalive: uint16(defaultKeepAlive.Seconds()),
			UsernameFlag: p.Username != "", Username: []byte(p.Username), PasswordFlag: password != "", Password: []byte(password),
		},
		Properties: packets.Properties{SessionExpiryInterval: math.MaxUint32, SessionExpiryIntervalFlag: true, ReceiveMaximum: receiveMaximum},
	}
	if kind == throwaway {
		packet.Connect.Clean, packet.Properties = true, packets.Properties{}
	}
	return packet
}

func (c *client) logIn(connect packets.Packet) error {
	err := c.send(packets.Connect, connect)
	var header packets.FixedHeader
	if err == nil {
		header, err = c.in.ReadFixedHeader()
	}
	if err == nil && header.Type != packets.Connack {
		err = errors.New("the answer is not MQTT")
	}
	if err == nil {
		c.welcome, err = c.readControl(header)
	}
	var untrusted *tls.CertificateVerificationError
	switch {
	case errors.As(err, &untrusted):
		return fmt.Errorf("%w; check caFile and the host in url", err)
	case err != nil:
		return fmt.Errorf("log in: %w; check url (mqtt:// or mqtts://), version and certFile", err)
	case c.welcome.ReasonCode != 0:
		return fmt.Errorf("the login was refused: %s", describe(c.welcome.ReasonCode))
	}
	return nil
}

// describe explains a reason code, or a return code of a 3.1.1 CONNACK.
func describe(code byte) string {
	const login, version = "; check username and password, and what the user may do", "this MQTT version is not supported; set version"
	return fmt.Sprintf("%s (code 0x%02X)", cmp.Or(map[byte]string{
		0x01: version, 0x02: "clientId is not accepted", 0x03: "server unavailable", 0x04: "bad login" + login, 0x05: "not authorized" + login,
		0x84: version, 0x85: "clientId is not accepted", 0x88: "server unavailable", 0x86: "bad login" + login, 0x87: "not authorized" + login,
		0x8B: "the broker is shutting down", 0x8E: "another client has connected with the same clientId",
		0x8F: "the filter is not accepted", 0x97: "quota exceeded", 0x9E: "shared subscriptions are not supported",
	}[code], "see the broker's log"), code)
}

func isFailure(code byte) bool { return code >= packets.ErrUnspecifiedError.Code }

func (c *client) keepAlive() time.Duration {
	return cmp.Or(time.Duration(c.welcome.Properties.ServerKeepAlive)*time.Second, defaultKeepAlive)
}

func (c *client) protocolVersion() byte {
	if c.v5 {
		return 5
	}
	return 4
}

// readControl reads the rest of any packet but a PUBLISH. A DISCONNECT gives an error.
func (c *client) readControl(header packets.FixedHeader) (packet packets.Packet, err error) {
	if header.Remaining > maxControlBytes {
		return packet, packets.ErrPacketTooLarge
	}
	body, err := c.in.Take(header.Remaining)
	if err != nil {
		return packet, err
	}
	defer func() {
		if recover() != nil { // mochi panics on some malformed packets
			err = packets.ErrMalformedPacket
		}
	}()
	packet = packets.Packet{FixedHeader: header, ProtocolVersion: c.protocolVersion()}
	switch body = bytes.Clone(body); header.Type {
	case packets.Connack:
		if len(body) == 2 { // from a broker that knows only 3.1.1
			packet.ProtocolVersion = 4
		}
		err = packet.ConnackDecode(body)
	case packets.Suback:
		err = packet.SubackDecode(body)
	case packets.Puback:
		err = packet.PubackDecode(body)
	case packets.Disconnect:
		err = fmt.Errorf("disconnected by the broker: %s", describe(append(body, 0)[0]))
	}
	return packet, err
}

var encoders = map[byte]func(*packets.Packet, *bytes.Buffer) error{
	packets.Connect: (*packets.Packet).ConnectEncode, packets.Publish: (*packets.Packet).PublishEncode,
	packets.Subscribe: (*packets.Packet).SubscribeEncode, packets.Unsubscribe: (*packets.Packet).UnsubscribeEncode,
	packets.Pingreq: (*packets.Packet).PingreqEncode, packets.Disconnect: (*packets.Packet).DisconnectEncode,
}

// send queues a packet, at QoS 1 if it has an id.
func (c *client) send(packetType byte, packet packets.Packet) error {
	packet.FixedHeader = packets.FixedHeader{Type: packetType, Qos: byte(min(packet.PacketID, 1))}
	packet.ProtocolVersion = c.protocolVersion()
	var encoded bytes.Buffer
	if err := encoders[packetType](&packet, &encoded); err != nil {
		return err
	}
	return c.out.write(encoded.Bytes())
}

func filterPacket(id uint16, filters []string) packets.Packet {
	packet := packets.Packet{PacketID: id}
	for _, filter := range filters {
		packet.Filters = append(packet.Filters, packets.Subscription{Filter: filter, Qos: 1})
	}
	return packet
}

func (c *client) subscribe(filters []string) error {
	return c.send(packets.Subscribe, filterPacket(subscribeID, filters))
}

func (c *client) unsubscribe(filters []string) error {
	if len(filters) == 0 {
		return nil
	}
	return c.send(packets.Unsubscribe, filterPacket(unsubscribeID, filters))
}

// refusals lists what a SUBACK does not grant in full.
func refusals(filters []string, suback packets.Packet) (problems []string) {
	for i, filter := range filters {
		switch {
		case i >= len(suback.ReasonCodes):
			problems = append(problems, fmt.Sprintf("the subscription to %q was not answered", filter))
		case isFailure(suback.ReasonCodes[i]):
			problems = append(problems, fmt.Sprintf("the subscription to %q was refused: %s", filter, describe(suback.ReasonCodes[i])))
		case suback.ReasonCodes[i] == 0:
			problems = append(problems, fmt.Sprintf("the subscription to %q was granted only at QoS 0, so its messages can be lost", filter))
		}
	}
	return problems
}

// hangUp waits for the broker to close first: closing over unread input
// resets the connection, which can destroy the last acknowledgements on their way.
func (c *client) hangUp() {
	defer time.AfterFunc(lingerTimeout, func() { _ = c.socket.Close() }).Stop()
	if c.send(packets.Disconnect, packets.Packet{}) == nil {
		_ = c.socket.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, c.socket.Conn)
	}
	_ = c.socket.Close()
}
