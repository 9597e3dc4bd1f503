package mqtt

import (
	"fmt"
	"log/slog"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/journal"
)

// receivePublish handles a PUBLISH from the end of its fixed header.
func (c *connection) receivePublish(header packets.FixedHeader) error {
	previous := c.topic
	id, payloadBytes, err := c.in.ReadPublishHeader(header, c.v5, &c.topic)
	if err != nil {
		return err
	}
	if c.topic != previous {
		c.request = requestOf(c.topic)
	}
	var commit *journal.Commit
	if header.Qos == 2 && c.noteUnreleased(id) {
		err = c.in.Skip(payloadBytes)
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
	if c.device != nil && size > c.server.config.MaxReportBytes {
		if err := c.in.Skip(size); err != nil {
			return nil, err
		}
		return c.commitOf(c.sender.RefuseOversized(c.ctx, c.topic, size))
	}
	payload, err := c.in.Take(size)
	switch {
	case err != nil:
		return nil, err
	case c.device == nil:
		return nil, c.provision(payload)
	case c.request.route != nil:
		return c.serveRequest(payload)
	default:
		return c.commitOf(c.sender.Submit(c.ctx, c.topic, string(payload)))
	}
}

func (c *connection) commitOf(receipt ingress.Receipt, err error) (*journal.Commit, error) {
	if err == nil {
		return receipt.Commit, nil
	}
	return nil, c.cannotTake(err)
}

// cannotTake is the reason for closing over a message that the client must send again.
func (c *connection) cannotTake(err error) error {
	if c.ctx.Err() == nil {
		slog.Warn("closing an MQTT connection whose message cannot be taken", "remote", c.socket.RemoteAddr(), "topic", c.topic, "error", err)
	}
	return notTaken(err)
}

func notTaken(err error) error {
	return fmt.Errorf("%w: take a message: %w", packets.ErrImplementationSpecificError, err)
}
