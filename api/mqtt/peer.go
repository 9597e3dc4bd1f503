package mqtt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/google/uuid"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/device"
	"github.com/millrace/millrace/internal/model"
)

var errConnectionEnded = errors.New("the connection ended")

// Call implements device.Peer.
func (c *connection) Call(ctx context.Context, call model.RPC, written func()) error {
	held := c.subscriptions.Load()
	to, listening := held.toCalls()
	if call.Gateway != uuid.Nil {
		to, listening = held.toRelayedCalls()
	}
	if !listening || c.replaced.Load() || c.ctx.Err() != nil {
		return model.ErrNotListening
	}
	m, err := c.encode(withNumbers(to.filter, call.RequestID), to.qos, device.CallBody(call))
	if err == nil {
		err = c.deliver(ctx, m, written)
	}
	if err != nil {
		return fmt.Errorf("send a call to %s over MQTT: %w", call.DeviceName, err)
	}
	return nil
}

// deliver returns after the write at QoS 0, and after the PUBACK at QoS 1.
func (c *connection) deliver(ctx context.Context, m message, written func()) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.ctx, func() { cancel(errConnectionEnded) })()
	m.acked = make(chan byte, 1)
	if queued, err := c.out.deliver(ctx, m); !queued && (ctx.Err() == nil || c.ctx.Err() != nil) {
		return model.ErrNotListening
	} else if err != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	written()
	if m.idAt == 0 {
		return nil
	}
	select {
	case reasonCode := <-m.acked:
		return errorOfPuback(reasonCode)
	case <-ctx.Done():
		if len(m.acked) > 0 { // the device confirmed, then hung up
			return errorOfPuback(<-m.acked)
		}
		return context.Cause(ctx)
	}
}

func errorOfPuback(reasonCode byte) error {
	if isFailure(reasonCode) {
		return fmt.Errorf("the device refused it with reason code 0x%02X", reasonCode)
	}
	return nil
}

// Push implements device.Peer.
func (c *connection) Push(behind bool, body []byte) {
	switch to, watching := c.subscriptions.Load().toAttributes(); {
	case behind:
		c.post(topicGatewayAttributes, topicGatewayAttributes, body)
	case watching && to.feed == ownAttributeFeed:
		c.post(to.filter, topicAttributes, body)
	case watching:
		c.post(to.filter, to.filter, body)
	}
}

// post queues a message at the QoS of a filter. It never waits, and any goroutine may call it.
func (c *connection) post(filter, topic string, body []byte) {
	m, err := c.encode(topic, c.subscriptions.Load().qos(filter), body)
	if err != nil {
		// MQTT has a server drop what its client cannot take.
		slog.Warn("not sending an MQTT message", "remote", c.client.Net.Remote, "topic", topic, "error", err)
		return
	}
	c.out.post(m)
}

func (c *connection) encode(topic string, qos byte, body []byte) (message, error) {
	packet := packets.Packet{
		FixedHeader:     packets.FixedHeader{Type: packets.Publish, Qos: qos},
		ProtocolVersion: c.client.Properties.ProtocolVersion,
		PacketID:        1, // replaced when it is sent
		TopicName:       topic,
		Payload:         body,
	}
	var encoded bytes.Buffer
	if err := packet.PublishEncode(&encoded); err != nil {
		return message{}, fmt.Errorf("encode the packet: %w", err)
	}
	m, limit := message{packet: encoded.Bytes()}, maxPacketBytes
	if asked := c.client.Properties.Props.MaximumPacketSize; asked > 0 {
		limit = int(min(asked, maxPacketBytes))
	}
	if len(m.packet) > limit {
		return message{}, model.Invalidf("the packet has %d bytes and the device takes at most %d", len(m.packet), limit)
	}
	if qos > 0 {
		m.idAt = len(m.packet) - packet.FixedHeader.Remaining + 2 + len(topic)
	}
	return m, nil
}
