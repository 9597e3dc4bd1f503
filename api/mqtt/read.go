package mqtt

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

const (
	// A client that publishes more often than busyInterval keeps its stack and buffers in between.
	busyInterval = 5 * time.Second

	// A packet that has begun must end, or grow by trickleBytes, within every trickleTimeout.
	trickleBytes   = 4 << 10
	trickleTimeout = 30 * time.Second
)

// readBurst handles packets in order. It returns nil when all are done and no more are likely soon.
func (c *connection) readBurst() (err error) {
	defer c.survive(&err)
	for {
		if err := c.in.Await(); err != nil {
			return err
		}
		isPublish := c.in.Buffered()[0]>>4 == packets.Publish
		if err := c.readPacket(); err != nil {
			return err
		}
		if len(c.in.Buffered()) == 0 && !c.isBusy(isPublish) {
			return nil
		}
	}
}

// survive turns a panic into an error. mochi panics on some malformed packets.
func (c *connection) survive(err *error) {
	if failure := recover(); failure != nil {
		slog.Warn("closing an MQTT connection after a panic", "remote", c.socket.RemoteAddr(), "panic", failure)
		slog.Debug("stack of the panic", "stack", string(debug.Stack()))
		*err = fmt.Errorf("%w: %v", packets.ErrMalformedPacket, failure)
	}
}

func (c *connection) isBusy(afterPublish bool) bool {
	if !afterPublish {
		return false
	}
	previous := c.published
	c.published = time.Now()
	return c.published.Sub(previous) < busyInterval
}

func (c *connection) readPacket() error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	c.watchdog.feed()
	c.trickle.inPacket = c.device != nil // a stranger has one deadline for everything
	defer c.endPacket()
	header, err := c.in.ReadFixedHeader()
	switch {
	case err != nil:
		return err
	case !c.accepted && header.Type != packets.Connect:
		return packets.ErrProtocolViolationRequireFirstConnect
	case header.Remaining > maxControlBytes && (header.Type != packets.Publish || c.device == nil):
		return packets.ErrPacketTooLarge
	case header.Type == packets.Publish:
		return c.receivePublish(header)
	default:
		return c.receiveControl(header)
	}
}

// trickle follows a packet that arrives in pieces.
type trickle struct {
	inPacket, hasDeadline bool
	// due is how many bytes must come before the deadline moves.
	due int
}

func (c *connection) endPacket() {
	if c.trickle.hasDeadline {
		_ = c.socket.SetReadDeadline(time.Time{})
	}
	c.trickle = trickle{}
}

// readSocket looks at what other goroutines have decided only after it has set
// its own deadline, which may have undone theirs.
func (c *connection) readSocket(p []byte) (int, error) {
	if c.trickle.inPacket && c.trickle.due <= 0 {
		c.trickle.hasDeadline, c.trickle.due = true, trickleBytes
		c.allowSilence(trickleTimeout)
	}
	if c.replaced.Load() {
		c.allowSilence(takeoverSilence)
	}
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := c.socket.Read(p)
	if err != nil && c.replaced.Load() {
		err = packets.ErrSessionTakenOver
	}
	c.trickle.due -= n
	c.watchdog.feed()
	return n, err
}

func (c *connection) allowSilence(limit time.Duration) {
	_ = c.socket.SetReadDeadline(time.Now().Add(limit))
}
