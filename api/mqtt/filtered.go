package mqtt

import (
	"net"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// filtered is a client's socket as mochi sees it.
type filtered struct {
	net.Conn
	connection *connection
}

// Read handles PUBLISH packets itself and passes on the others. It never
// gives more than one packet, so mochi has dealt with each before the next is
// looked at, and all take effect in the order sent.
func (f filtered) Read(p []byte) (int, error) {
	c := f.connection
	for c.passing == 0 {
		if err := c.nextPacket(); err != nil {
			return 0, err
		}
	}
	data, err := c.in.Take(min(len(p), c.passing, max(len(c.in.Buffered()), 1)))
	c.passing -= len(data)
	return copy(p, data), err
}

// nextPacket handles a PUBLISH, or marks the next packet for mochi.
func (c *connection) nextPacket() error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	c.watchdog.feed()
	remaining, headerBytes, err := c.in.PeekVarint(1)
	if err != nil {
		return err
	}
	if c.in.Buffered()[0]>>4 != packets.Publish || c.device == nil {
		c.passing = headerBytes + remaining
		return nil
	}
	header, err := c.in.ReadFixedHeader()
	if err != nil {
		return err
	}
	return c.receivePublish(header)
}

// Write queues one packet. A client that has gone is no error: what it sent before must still be read.
func (f filtered) Write(packet []byte) (int, error) {
	if packet[0]>>4 == packets.Disconnect {
		return len(packet), nil // hangUp sends it, behind the last acknowledgement
	}
	return len(packet), f.connection.out.reply(f.connection.ctx, packet)
}

// Close leaves the socket to hangUp.
func (filtered) Close() error { return nil }

// SetDeadline ignores mochi's keep-alive, which overflows and would cover writes too. The watchdog does its job.
func (filtered) SetDeadline(time.Time) error { return nil }
