package mqtt

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/mochi-mqtt/server/v2/packets"
)

const (
	// maxDownlinks bounds the QoS 1 messages that a client may leave unacknowledged.
	maxDownlinks = 1024
	// maxBacklogBytes bounds the pushes and answers that wait for a client to read or acknowledge.
	maxBacklogBytes = 4 << 20
	// messageOverhead is about what a waiting message takes besides its packet.
	messageOverhead = 64
	// maxPacketBytes is what MQTT's length field can say.
	maxPacketBytes = 1<<28 - 1
)

var errTooFarBehind = fmt.Errorf("%w: the client does not take its messages", packets.ErrQuotaExceeded)

// message is a PUBLISH for the client.
type message struct {
	packet []byte
	// idAt is the offset of the packet id, and 0 at QoS 0.
	idAt int
	// acked, if not nil, has room for the reason code of the PUBACK.
	acked chan byte
}

func (m message) size() int { return len(m.packet) + messageOverhead }

// downlink is the part of an output that tracks what the server publishes.
type downlink struct {
	// flowing is false while a CONNACK or SUBACK has to go first.
	flowing bool
	quota   int
	lastID  uint16
	unacked map[uint16]chan byte
	// waiting is in order, and backlog is its size.
	waiting []message
	backlog int
}

// limit takes the client's Receive Maximum, where 0 stands for none.
func (o *output) limit(receiveMaximum uint16) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.downlink.quota = maxDownlinks; receiveMaximum > 0 {
		o.downlink.quota = min(int(receiveMaximum), maxDownlinks)
	}
}

func (o *output) pause() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.downlink.flowing = false
}

func (o *output) resume() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.downlink.flowing = true
	o.sendWaiting()
}

func (o *output) backlog() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.downlink.backlog
}

// post sends m in its turn, without waiting. It ends the connection of a client that is too far behind.
func (o *output) post(m message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch d := &o.downlink; {
	case o.err != nil:
	case d.backlog > maxBacklogBytes:
		o.owner.stop(errTooFarBehind)
	default:
		d.waiting, d.backlog = append(d.waiting, m), d.backlog+m.size()
		o.sendWaiting()
	}
}

// deliver waits for room, and returns once m is written. queued tells whether it is, or may yet be, on its way.
func (o *output) deliver(ctx context.Context, m message) (queued bool, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := errors.Join(o.waitUntil(ctx, func() bool { return o.maySend(m) }), o.err); err != nil {
		return false, err
	}
	o.send(m)
	return true, o.waitWritten(ctx)
}

// settle takes the client's PUBACK.
func (o *output) settle(id uint16, reasonCode byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	d := &o.downlink
	if acked := d.unacked[id]; acked != nil {
		acked <- reasonCode
	}
	if delete(d.unacked, id); len(d.unacked) == 0 {
		d.unacked = nil
	}
	o.sendWaiting()
}

// The methods below are called with the lock held.

func (o *output) maySend(m message) bool {
	d := &o.downlink
	return d.flowing && o.hasRoom() && (m.idAt == 0 || len(d.unacked) < d.quota)
}

func (o *output) sendWaiting() {
	defer o.changed.Broadcast()
	d := &o.downlink
	for len(d.waiting) > 0 && o.maySend(d.waiting[0]) {
		m := d.waiting[0]
		d.waiting[0] = message{}
		d.waiting, d.backlog = d.waiting[1:], d.backlog-m.size()
		o.send(m)
	}
	if len(d.waiting) == 0 {
		d.waiting = nil
	}
}

func (o *output) send(m message) {
	if m.idAt > 0 {
		binary.BigEndian.PutUint16(m.packet[m.idAt:], o.downlink.reserve(m.acked))
	}
	if len(o.ready) == 0 {
		o.write(m.packet) // which may be a whole firmware image, and is not worth a copy
	} else {
		o.write(append(o.ready, m.packet...))
	}
}

// reserve takes a packet id until its PUBACK comes.
func (d *downlink) reserve(acked chan byte) uint16 {
	if d.unacked == nil {
		d.unacked = map[uint16]chan byte{}
	}
	for {
		d.lastID++
		if _, taken := d.unacked[d.lastID]; d.lastID != 0 && !taken {
			d.unacked[d.lastID] = acked
			return d.lastID
		}
	}
}
