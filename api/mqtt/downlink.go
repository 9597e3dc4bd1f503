package mqtt

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/mochi-mqtt/server/v2/packets"
)

// maxDownlinks bounds the QoS 1 messages that a client may leave unacknowledged.
const maxDownlinks = 1024

var errConnectionEnded = errors.New("the connection ended")

// downlink tracks the messages that the server publishes to one client.
type downlink struct {
	// open is set once the client has its CONNACK. The limits are fixed by then.
	open           atomic.Bool
	quota          slots
	maxPacketBytes uint32

	mu     sync.Mutex
	lastID uint16
	// unacked has a channel for the reason code of each PUBACK that is due.
	unacked map[uint16]chan byte
}

// limit takes the client's wishes, where 0 stands for none.
func (d *downlink) limit(receiveMaximum uint16, maxPacketBytes uint32) {
	if receiveMaximum == 0 {
		receiveMaximum = maxDownlinks
	}
	d.quota, d.maxPacketBytes = make(slots, min(receiveMaximum, maxDownlinks)), maxPacketBytes
}

// reserve waits for a free packet id, which stays taken until settle.
func (d *downlink) reserve(ctx context.Context) (id uint16, acked <-chan byte, err error) {
	if !d.quota.take(ctx.Done()) {
		return 0, nil, ctx.Err()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.unacked == nil {
		d.unacked = map[uint16]chan byte{}
	}
	for d.lastID++; d.lastID == 0 || d.unacked[d.lastID] != nil; {
		d.lastID++
	}
	d.unacked[d.lastID] = make(chan byte, 1)
	return d.lastID, d.unacked[d.lastID], nil
}

func (d *downlink) settle(id uint16, reasonCode byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if acked := d.unacked[id]; acked != nil {
		delete(d.unacked, id)
		d.quota.release()
		acked <- reasonCode
	}
}

// publish sends message as JSON. It returns after the write at QoS 0, and after the PUBACK at QoS 1.
func (c *connection) publish(ctx context.Context, topic string, message any, qos byte) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.ctx, func() { cancel(errConnectionEnded) })()
	var err error
	if qos == 0 {
		_, err = c.send(ctx, topic, message, 0)
	} else {
		err = c.sendAndConfirm(ctx, topic, message)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (c *connection) sendAndConfirm(ctx context.Context, topic string, message any) error {
	id, acked, err := c.downlink.reserve(ctx)
	if err != nil {
		return err
	}
	if queued, err := c.send(ctx, topic, message, id); err != nil {
		if !queued {
			c.downlink.settle(id, 0)
		}
		return err
	}
	select {
	case reasonCode := <-acked:
		return errorOfPuback(reasonCode)
	case <-ctx.Done():
		if len(acked) > 0 { // the device confirmed, then hung up
			return errorOfPuback(<-acked)
		}
		return ctx.Err()
	}
}

func errorOfPuback(reasonCode byte) error {
	if isFailure(reasonCode) {
		return fmt.Errorf("the device refused it with reason code 0x%02X", reasonCode)
	}
	return nil
}

func (c *connection) send(ctx context.Context, topic string, message any, id uint16) (queued bool, err error) {
	packet, err := c.encodePublish(topic, message, id)
	if err != nil {
		return false, err
	}
	return c.out.deliver(ctx, packet)
}

// encodePublish makes a QoS 1 packet, or for id 0 a QoS 0 packet.
func (c *connection) encodePublish(topic string, message any, id uint16) ([]byte, error) {
	var payload, encoded bytes.Buffer
	encoder := json.NewEncoder(&payload)
	encoder.SetEscapeHTML(false) // small devices' parsers often know no \u escapes
	if err := encoder.Encode(message); err != nil {
		return nil, fmt.Errorf("encode the payload: %w", err)
	}
	packet := packets.Packet{
		FixedHeader:     packets.FixedHeader{Type: packets.Publish, Qos: byte(min(id, 1))},
		ProtocolVersion: c.client.Properties.ProtocolVersion,
		PacketID:        id,
		TopicName:       topic,
		Payload:         bytes.TrimSpace(payload.Bytes()),
	}
	if err := packet.PublishEncode(&encoded); err != nil {
		return nil, fmt.Errorf("encode the packet: %w", err)
	}
	if limit := c.downlink.maxPacketBytes; limit > 0 && uint32(encoded.Len()) > limit {
		return nil, fmt.Errorf("the packet has %d bytes and the device takes at most %d", encoded.Len(), limit)
	}
	return encoded.Bytes(), nil
}
