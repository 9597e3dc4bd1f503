package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"
)

// This is as much of MQTT 3.1.1 as the load needs. A client library's
// goroutines and allocations would take the CPU that is being measured.

// First bytes of packets.
const (
	packetConnect     = 0x10
	packetConnack     = 0x20
	packetPublishQoS0 = 0x30
	packetPublishQoS1 = 0x32
	packetPuback      = 0x40
	packetSubscribe   = 0x82
	packetSuback      = 0x90
	packetDisconnect  = 0xe0
)

const (
	handshakeTimeout = 15 * time.Second
	keepAliveSeconds = 3600
	readBufferBytes  = 2 << 10
	maxLengthBytes   = 4
)

// session is a connection that the broker has accepted.
type session struct {
	net.Conn
	buffer []byte
	unread []byte // within buffer
}

type packet struct {
	header byte
	body   []byte // valid until the next read
}

// login is what a client says on connecting.
type login struct {
	clientID string
	// token is the user name, if there is one.
	token string
	// filters are subscribed to one by one, at qos.
	filters []string
	qos     byte
	// from is the local address, if it matters.
	from net.Addr
}

// dial returns once the broker has granted the whole login.
func dial(ctx context.Context, address string, who login) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := (&net.Dialer{LocalAddr: who.from}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	s := &session{Conn: conn, buffer: make([]byte, readBufferBytes)}
	err = s.handshake(who)
	if !keep() {
		return nil, fmt.Errorf("no answer to CONNECT: %w", ctx.Err())
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return s, nil
}

func (s *session) handshake(who login) error {
	const level311, cleanSession, hasUserName = 4, 0x02, 0x80
	flags, names := byte(cleanSession), appendString(nil, who.clientID)
	if who.token != "" {
		flags, names = flags|hasUserName, appendString(names, who.token)
	}
	body := binary.BigEndian.AppendUint16(append(appendString(nil, "MQTT"), level311, flags), keepAliveSeconds)
	code, err := s.request(packet{packetConnect, append(body, names...)}, packetConnack)
	if err == nil && code != 0 {
		return fmt.Errorf("the broker refused the connection with code %d", code)
	}
	for i := 0; err == nil && i < len(who.filters); i++ {
		err = s.subscribe(who.filters[i], who.qos)
	}
	return err
}

func (s *session) subscribe(filter string, qos byte) error {
	const refusedFilter = 0x80
	code, err := s.request(packet{packetSubscribe, append(appendString([]byte{0, 1}, filter), qos)}, packetSuback)
	if err == nil && code == refusedFilter {
		return fmt.Errorf("the broker refused a subscription to %s", filter)
	}
	return err
}

// request sends a packet and gives the return code that ends its answer.
func (s *session) request(question packet, answerHeader byte) (code byte, err error) {
	if _, err := s.Write(appendPacket(nil, question)); err != nil {
		return 0, err
	}
	answer, err := s.await(answerHeader)
	if err != nil {
		return 0, err
	}
	return answer.body[len(answer.body)-1], nil
}

// await passes over packets until one has the header and a body.
func (s *session) await(header byte) (packet, error) {
	for {
		arrived, ok := s.next()
		switch {
		case !ok:
			if err := s.fill(); err != nil {
				return packet{}, fmt.Errorf("read the broker's answer: %w", err)
			}
		case arrived.header == header && len(arrived.body) > 0:
			return arrived, nil
		}
	}
}

// fill reads once. After a timeout it can be called again.
func (s *session) fill() error {
	kept := copy(s.buffer, s.unread)
	if kept == len(s.buffer) {
		return fmt.Errorf("got a packet of over %d bytes, or something that is not MQTT", kept)
	}
	read, err := s.Read(s.buffer[kept:])
	s.unread = s.buffer[:kept+read]
	return err
}

// next takes a packet, if a whole one has been read.
func (s *session) next() (packet, bool) {
	if len(s.unread) < 2 {
		return packet{}, false
	}
	length, width := binary.Uvarint(s.unread[1:min(len(s.unread), 1+maxLengthBytes)])
	end := 1 + width + int(length)
	if width <= 0 || end > len(s.unread) {
		return packet{}, false
	}
	whole := packet{s.unread[0], s.unread[1+width : end]}
	s.unread = s.unread[end:]
	return whole, true
}

func (s *session) disconnect() {
	// The run's outcome is known by now, and a broker that is gone needs no goodbye.
	_ = s.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = s.Write([]byte{packetDisconnect, 0})
	_ = s.Close()
}

// payload gives what follows the topic of a PUBLISH at QoS 0.
func (p packet) payload() []byte {
	if len(p.body) < 2 {
		return nil
	}
	return p.body[min(2+int(binary.BigEndian.Uint16(p.body)), len(p.body)):]
}

// appendPublishHead writes what comes before the payload in the body of a PUBLISH at QoS 1.
func appendPublishHead(body []byte, topic string, id uint16) []byte {
	return binary.BigEndian.AppendUint16(appendString(body, topic), id)
}

func appendPacket(out []byte, p packet) []byte {
	return append(binary.AppendUvarint(append(out, p.header), uint64(len(p.body))), p.body...)
}

func appendString(out []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(out, uint16(len(text))), text...)
}
