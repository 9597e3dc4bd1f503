package mqtt

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

const (
	v31  byte = 3
	v311 byte = 4
	v5   byte = 5
)

func forEachVersion(t *testing.T, test func(t *testing.T, version byte)) {
	for _, version := range []byte{v31, v311, v5} {
		t.Run(fmt.Sprint("level", version), func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}

func frame(first byte, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return append(binary.AppendUvarint([]byte{first}, uint64(len(body))), body...)
}

func number(n int) []byte { return binary.BigEndian.AppendUint16(nil, uint16(n)) }

func text(s string) []byte { return append(number(len(s)), s...) }

// noProperties is what stands for an empty list of properties in a version.
func noProperties(version byte) []byte {
	if version == v5 {
		return []byte{0}
	}
	return nil
}

func publishPacket(version, qos byte, id int, topic, payload string) []byte {
	packetID := number(id)
	if qos == 0 {
		packetID = nil
	}
	return frame(packets.Publish<<4|qos<<1, text(topic), packetID, noProperties(version), []byte(payload))
}

func subscribePacket(version, qos byte, filters ...string) []byte {
	parts := [][]byte{number(1), noProperties(version)}
	for _, filter := range filters {
		parts = append(parts, text(filter), []byte{qos})
	}
	return frame(packets.Subscribe<<4|2, parts...)
}

func puback(id int) []byte { return frame(packets.Puback<<4, number(id)) }

var (
	pingreq    = frame(packets.Pingreq << 4)
	pingresp   = frame(packets.Pingresp << 4)
	disconnect = frame(packets.Disconnect << 4)
)

type option func(*packets.Packet)

func clientID(id string) option { return func(p *packets.Packet) { p.Connect.ClientIdentifier = id } }

func keepAlive(seconds uint16) option {
	return func(p *packets.Packet) { p.Connect.Keepalive = seconds }
}

func resume(p *packets.Packet) {
	p.Connect.Clean = false
	p.Properties.SessionExpiryInterval, p.Properties.SessionExpiryIntervalFlag = 3600, true
}

func connectPacket(version byte, token string, options ...option) []byte {
	packet := packets.Packet{
		FixedHeader:     packets.FixedHeader{Type: packets.Connect},
		ProtocolVersion: version,
		Connect: packets.ConnectParams{
			ProtocolName: []byte("MQTT"), Clean: true, Keepalive: 120, Username: []byte(token), UsernameFlag: token != "",
		},
	}
	if version == v31 {
		packet.Connect.ProtocolName = []byte("MQIsdp")
	}
	for _, apply := range options {
		apply(&packet)
	}
	var encoded bytes.Buffer
	_ = packet.ConnectEncode(&encoded) // it has no failure
	return encoded.Bytes()
}

// client speaks MQTT byte by byte, so that tests see exactly what is on the wire.
type client struct {
	t       testing.TB
	socket  net.Conn
	in      *bufio.Reader
	version byte
	connack packets.Packet
}

func (f *fixture) open(version byte) *client {
	f.t.Helper()
	socket, err := f.dial()
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = socket.Close() })
	_ = socket.SetDeadline(time.Now().Add(patience))
	return &client{t: f.t, socket: socket, in: bufio.NewReader(socket), version: version}
}

func (f *fixture) tryLogin(version byte, token string, options ...option) *client {
	f.t.Helper()
	c := f.open(version)
	c.send(connectPacket(version, token, options...))
	c.connack.ProtocolVersion, c.connack.FixedHeader.Type = version, packets.Connack
	if packet := c.receive(); packet[0] != packets.Connack<<4 || c.connack.ConnackDecode(packet[2:]) != nil {
		f.t.Fatalf("got % x, want a CONNACK", packet)
	}
	return c
}

func (f *fixture) login(version byte, token string, options ...option) *client {
	f.t.Helper()
	c := f.tryLogin(version, token, options...)
	if c.connack.ReasonCode != 0 {
		f.t.Fatalf("login refused with 0x%02x", c.connack.ReasonCode)
	}
	return c
}

func (c *client) send(packet ...[]byte) {
	c.t.Helper()
	if _, err := c.socket.Write(slices.Concat(packet...)); err != nil {
		c.t.Fatalf("send: %v", err)
	}
}

func (c *client) publish(qos byte, id int, topic, payload string) {
	c.t.Helper()
	c.send(publishPacket(c.version, qos, id, topic, payload))
}

func (c *client) subscribe(qos byte, filter string) {
	c.t.Helper()
	c.send(subscribePacket(c.version, qos, filter))
	c.expect(frame(packets.Suback<<4, number(1), noProperties(c.version), []byte{qos}))
}

// unsubscribe is for MQTT 3.
func (c *client) unsubscribe(filter string) {
	c.t.Helper()
	c.send(frame(packets.Unsubscribe<<4|2, number(2), text(filter)))
	c.expect(frame(packets.Unsuback<<4, number(2)))
}

func (c *client) receive() []byte {
	c.t.Helper()
	first, err := c.in.ReadByte()
	if err != nil {
		c.t.Fatalf("receive: %v", err)
	}
	size, sizeErr := binary.ReadUvarint(c.in)
	body := make([]byte, size)
	if _, err := io.ReadFull(c.in, body); err != nil || sizeErr != nil {
		c.t.Fatalf("receive: %v", errors.Join(sizeErr, err))
	}
	return frame(first, body)
}

func (c *client) expect(want ...[]byte) {
	c.t.Helper()
	for _, packet := range want {
		if got := c.receive(); !bytes.Equal(got, packet) {
			c.t.Fatalf("got %q, want %q", got, packet)
		}
	}
}

// expectNothing shows that the server has read all that was sent, and has sent nothing.
func (c *client) expectNothing() {
	c.t.Helper()
	c.send(pingreq)
	c.expect(pingresp)
}

// expectDropped expects the end, and before it on MQTT 5 a DISCONNECT with the reason.
func (c *client) expectDropped(reason packets.Code) {
	c.t.Helper()
	if c.version == v5 {
		c.expect(frame(packets.Disconnect<<4, []byte{reason.Code, 0}))
	}
	c.expectClosed()
}

func (c *client) expectClosed() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.in); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("got % x and %v, want the connection closed", rest, err)
	}
	_ = c.socket.Close()
}
