package mqtt

import (
	"encoding/binary"
	"fmt"
	"log/slog"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/journal"
)

// receivePublish handles a PUBLISH from the end of its fixed header.
func (c *connection) receivePublish(header packets.FixedHeader) error {
	id, payloadBytes, err := c.readVariableHeader(header)
	if err != nil {
		return err
	}
	var commit *journal.Commit
	if header.Qos == 2 && c.noteUnreleased(id) {
		err = c.in.skip(payloadBytes)
	} else {
		commit, err = c.receivePayload(payloadBytes)
	}
	switch {
	case err != nil || header.Qos == 0:
		return err
	case header.Qos == 1:
		return c.out.acknowledge(c.ctx, ack{commit, packets.Puback, id})
	default:
		return c.out.acknowledge(c.ctx, ack{commit, packets.Pubrec, id})
	}
}

// readVariableHeader reads up to the payload and leaves the topic in c.topic.
// Any topic will do: closing over a bad one would only make the client send it again.
func (c *connection) readVariableHeader(header packets.FixedHeader) (id uint16, payloadBytes int, err error) {
	body := packetBody{&c.in, header.Remaining}
	topicBytes, err := body.uint16()
	if err != nil {
		return 0, 0, err
	}
	topic, err := body.take(int(topicBytes))
	if err != nil {
		return 0, 0, err
	}
	if string(topic) != c.topic {
		c.topic = string(topic)
	}
	if header.Qos > 0 {
		if id, err = body.uint16(); err != nil {
			return 0, 0, err
		}
		if id == 0 {
			return 0, 0, packets.ErrProtocolViolationNoPacketID
		}
	}
	if c.v5 {
		err = body.skipProperties()
	}
	return id, body.left, err
}

// noteUnreleased records the id of a QoS 2 report, and tells whether this is a repeat of it.
func (c *connection) noteUnreleased(id uint16) (repeat bool) {
	if c.unreleased == nil {
		c.unreleased = map[uint16]struct{}{}
	}
	_, repeat = c.unreleased[id]
	c.unreleased[id] = struct{}{}
	return repeat
}

// receivePayload returns the commit that the acknowledgement must wait for, if there is one.
func (c *connection) receivePayload(size int) (*journal.Commit, error) {
	if size > c.server.config.MaxReportBytes {
		if err := c.in.skip(size); err != nil {
			return nil, err
		}
		return c.commitOf(c.sender.RefuseOversized(c.ctx, c.topic, size))
	}
	payload, err := c.in.take(size)
	if err != nil || needsOnlyAck(c.topic) {
		return nil, err
	}
	if requestID, ok := asksForSessionLimits(c.topic, payload); ok {
		return nil, c.sendSessionLimits(requestID)
	}
	return c.commitOf(c.sender.Submit(c.ctx, c.topic, string(payload)))
}

func (c *connection) commitOf(receipt ingress.Receipt, err error) (*journal.Commit, error) {
	if err == nil {
		return receipt.Commit, nil
	}
	if c.ctx.Err() == nil {
		slog.Warn("closing an MQTT connection whose report cannot be taken", "device", c.device.Name, "error", err)
	}
	return nil, notJournaled(err)
}

func notJournaled(err error) error {
	return fmt.Errorf("%w: journal a report: %w", packets.ErrImplementationSpecificError, err)
}

// packetBody reads from one packet, and never past its end.
type packetBody struct {
	in   *input
	left int
}

func (b *packetBody) take(n int) ([]byte, error) {
	if b.left -= n; b.left < 0 {
		return nil, packets.ErrMalformedPacket
	}
	return b.in.take(n)
}

func (b *packetBody) uint16() (uint16, error) {
	data, err := b.take(2)
	if err != nil {
		return 0, err
	}
	return binary.BigEndian.Uint16(data), nil
}

// skipProperties passes over the MQTT 5 properties, none of which bears on a report.
func (b *packetBody) skipProperties() error {
	if b.left == 0 {
		return packets.ErrMalformedProperties
	}
	size, sizeBytes, err := b.in.peekVarint(0)
	if err != nil {
		return err
	}
	if b.left -= sizeBytes + size; b.left < 0 {
		return packets.ErrMalformedProperties
	}
	return b.in.skip(sizeBytes + size)
}
