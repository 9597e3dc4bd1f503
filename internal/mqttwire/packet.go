package mqttwire

import (
	"encoding/binary"

	"github.com/mochi-mqtt/server/v2/packets"
)

// ReadFixedHeader reads the start of the next packet.
func (in *Input) ReadFixedHeader() (packets.FixedHeader, error) {
	remaining, headerBytes, err := in.peekVarint(1)
	if err != nil {
		return packets.FixedHeader{}, err
	}
	header := packets.FixedHeader{Remaining: remaining}
	if err := header.Decode(in.Buffered()[0]); err != nil {
		return header, err
	}
	return header, in.Skip(headerBytes)
}

// ReadPublishHeader reads a PUBLISH from the end of its fixed header up to its
// payload. It sets *topic, which costs nothing if that is the same as before.
// Any topic will do: closing over a bad one would only make the peer send it again.
func (in *Input) ReadPublishHeader(header packets.FixedHeader, v5 bool, topic *string) (id uint16, payloadBytes int, err error) {
	body := packetBody{in, header.Remaining}
	topicBytes, err := body.uint16()
	if err != nil {
		return 0, 0, err
	}
	name, err := body.take(int(topicBytes))
	if err != nil {
		return 0, 0, err
	}
	if string(name) != *topic {
		*topic = string(name)
	}
	if header.Qos > 0 {
		if id, err = body.uint16(); err != nil {
			return 0, 0, err
		}
		if id == 0 {
			return 0, 0, packets.ErrProtocolViolationNoPacketID
		}
	}
	if v5 {
		err = body.skipProperties()
	}
	return id, body.left, err
}

// packetBody reads from one packet, and never past its end.
type packetBody struct {
	in   *Input
	left int
}

func (b *packetBody) take(n int) ([]byte, error) {
	if b.left -= n; b.left < 0 {
		return nil, packets.ErrMalformedPacket
	}
	return b.in.Take(n)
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
	return b.in.Skip(sizeBytes + size)
}
