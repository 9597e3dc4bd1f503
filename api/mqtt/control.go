package mqtt

import (
	"fmt"
	"io"
	"net"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// receiveControl handles any packet but a PUBLISH, from the end of its fixed header.
func (c *connection) receiveControl(header packets.FixedHeader) error {
	if c.client == nil {
		// Not at the accept: mochi asks for the remote address, which may have to wait for a PROXY header.
		c.client = c.server.protocol.NewClient(packetStream{c.socket, c}, "mqtt", "", false)
	}
	c.passing = header.Remaining
	packet, err := c.client.ReadPacket(&header)
	switch {
	case err != nil && c.passing == 0:
		return fmt.Errorf("%w: %w", packets.ErrMalformedPacket, err)
	case err != nil:
		return err
	}
	switch header.Type {
	case packets.Connect:
		return c.connect(&packet)
	case packets.Subscribe:
		return c.subscribe(&packet)
	case packets.Unsubscribe:
		return c.unsubscribe(&packet)
	case packets.Puback:
		c.out.settle(packet.PacketID, packet.ReasonCode)
		return nil
	case packets.Pubrel:
		delete(c.unreleased, packet.PacketID)
		return c.respond(packets.Pubcomp, packet.PacketID, nil)
	case packets.Pingreq:
		return c.ping()
	case packets.Disconnect:
		if asked := packet.Properties; asked.SessionExpiryIntervalFlag && c.session.lifetime > 0 {
			c.session.lifetime = time.Duration(asked.SessionExpiryInterval) * time.Second
		}
		return packets.CodeDisconnect
	default:
		return packets.ErrProtocolViolation
	}
}

// ping counts only once the client has read what it was sent, since it gives up the room that a whole file takes.
func (c *connection) ping() error {
	err := c.respond(packets.Pingresp, 0, nil)
	if c.device != nil {
		c.device.Ping()
	}
	return err
}

// respond answers the client's own packet.
func (c *connection) respond(packetType byte, id uint16, reasonCodes []byte) error {
	return c.client.WritePacket(packets.Packet{FixedHeader: packets.FixedHeader{Type: packetType}, PacketID: id, ReasonCodes: reasonCodes})
}

// packetStream is a client's socket as mochi sees it.
type packetStream struct {
	net.Conn
	connection *connection
}

// Read gives no more than the packet in hand.
func (s packetStream) Read(p []byte) (int, error) {
	c := s.connection
	if c.passing == 0 {
		return 0, io.EOF
	}
	data, err := c.in.Take(min(len(p), c.passing))
	c.passing -= len(data)
	return copy(p, data), err
}

// Write queues one packet. A client that has gone is no error: what it sent before must still be read.
func (s packetStream) Write(packet []byte) (int, error) {
	return len(packet), s.connection.out.reply(s.connection.ctx, packet)
}
