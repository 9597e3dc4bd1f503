package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"golang.org/x/time/rate"

	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/journal"
)

// session is one connection of the persistent session. It works in rounds, on
// one goroutine: read what has arrived, journal it, wait for the fsync, acknowledge.
type session struct {
	broker   *broker
	client   *client
	commands *commandWindow
	// problems is what the status is to say of this connection.
	problems []string
	logStray rate.Sometimes

	envelope ingress.Envelope
	rhythm   rhythm
	// The round so far: its number of messages, their PUBACKs, and the commit that covers them all.
	messages int
	acks     []byte
	commit   *journal.Commit
}

func newSession(b *broker, c *client) *session {
	return &session{
		broker: b, client: c, commands: newCommandWindow(c.welcome.Properties.ReceiveMaximum),
		logStray: rate.Sometimes{Interval: time.Minute},
	}
}

func (s *session) run(ctx context.Context) error {
	defer s.client.hangUp()
	defer close(s.commands.closed)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go s.ping(ctx)
	defer context.AfterFunc(ctx, func() { _ = s.client.socket.SetReadDeadline(time.Now()) })()
	s.client.socket.beforeRead = func(behind bool) error { return s.nextRound(ctx, behind) }

	err := s.subscribe()
	for err == nil {
		err = s.receive(ctx)
	}
	_ = s.acknowledge() // what is left unacknowledged comes again
	if errors.Is(err, io.EOF) {
		return errors.New("it closed the connection; if that repeats, check that no other client has the same clientId")
	}
	return err
}

func (s *session) ping(ctx context.Context) {
	ticker := time.NewTicker(s.client.keepAlive() / 2)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = s.client.send(packets.Pingreq, packets.Packet{}) // the reader notices a failure
		case <-ctx.Done():
			return
		}
	}
}

// subscribe does so even in a session that the broker has kept: a retained
// message that was published at QoS 0 in the meantime comes no other way.
func (s *session) subscribe() error {
	wanted, held := s.broker.filters(), s.broker.memory.heldFilters()
	if len(held) > 0 && !s.client.welcome.SessionPresent {
		s.problems = append(s.problems, fmt.Sprintf("at %s the broker no longer had our session, so what was published while "+
			"we were apart is lost; check its persistence and session expiry", time.Now().UTC().Format(time.RFC3339)))
	}
	dropped := slices.DeleteFunc(held, func(filter string) bool { return slices.Contains(wanted, filter) })
	if err := s.client.unsubscribe(dropped); err != nil {
		return err
	}
	return s.client.subscribe(wanted)
}

func (s *session) subscribed(suback packets.Packet) {
	b := s.broker
	b.memory.holdFilters(b.filters())
	s.problems = append(s.problems, refusals(b.filters(), suback)...)
	b.log.Info("connected to a broker", "address", b.address)
	for _, problem := range s.problems {
		b.log.Warn("reports from a broker may be missing", "error", problem)
	}
	b.live.Store(s)
	b.status.Store(&Status{Name: b.Name, Connected: true, Error: strings.Join(s.problems, "; ")})
}

func (s *session) receive(ctx context.Context) error {
	header, err := s.client.in.ReadFixedHeader()
	if err != nil {
		return err
	}
	if header.Type == packets.Publish {
		return s.receivePublish(ctx, header)
	}
	return s.receiveControl(header)
}

func (s *session) receiveControl(header packets.FixedHeader) error {
	switch packet, err := s.client.readControl(header); {
	case err != nil:
		return err
	case header.Type == packets.Suback && s.broker.live.Load() != s:
		s.subscribed(packet)
	case header.Type == packets.Puback:
		s.commands.settle(packet.PacketID, packet.ReasonCode)
	}
	return nil
}

func (s *session) receivePublish(ctx context.Context, header packets.FixedHeader) error {
	if header.Qos > 1 {
		return errors.New("it sent QoS 2, though QoS 1 was asked for; give Millrace a clientId that nothing else has used")
	}
	id, size, err := s.client.in.ReadPublishHeader(header, s.client.v5, &s.envelope.Topic)
	if err != nil {
		return err
	}
	var message []byte
	if size > s.broker.services.Limits.ReportBytes {
		err = s.client.in.Skip(size)
	} else {
		message, err = s.client.in.Take(size)
	}
	if err != nil {
		return err
	}
	commit, err := s.take(ctx, message, size, header.Retain)
	if err != nil {
		return fmt.Errorf("journal a report: %w", err)
	}
	if s.messages++; commit != nil {
		s.commit = commit
	}
	if header.Qos == 1 {
		s.acks = append(s.acks, packets.Puback<<4, 2, byte(id>>8), byte(id))
	}
	return nil
}

// take gives the commit that the message's acknowledgement must wait for, if there is one.
// A message that is shorter than size was too large to read.
func (s *session) take(ctx context.Context, message []byte, size int, retained bool) (*journal.Commit, error) {
	switch b, topic := s.broker, s.envelope.Topic; {
	case b.command.matches(topic):
	case b.reply.matches(topic):
		if !retained {
			b.replies.deliver(replyKeyOf(&b.reply, topic, message))
		}
	case !b.envelopeOf(&s.envelope):
		// It was queued for a subscription that has been removed, and so belongs to no tenant.
		s.logStray.Do(func() { b.log.Warn("dropping messages that match no subscription", "topic", topic) })
	case len(message) < size:
		return b.memory.refuseOversized(ctx, &s.envelope, size)
	default:
		return b.memory.submit(ctx, &s.envelope, string(message), retained)
	}
	return nil, nil
}

// nextRound ends a round, and returns when it is time to read again.
func (s *session) nextRound(ctx context.Context, behind bool) error {
	if err := s.acknowledge(); err != nil {
		return err
	}
	if pause := s.rhythm.pause(s.messages, time.Now()); pause > 0 && !behind {
		time.Sleep(pause)
	}
	s.messages = 0
	_ = s.client.socket.SetReadDeadline(time.Now().Add(s.client.keepAlive()))
	return ctx.Err() // after the deadline, which may have replaced the one that ends the session
}

func (s *session) acknowledge() error {
	if s.commit != nil {
		if err := s.commit.Err(); err != nil {
			return fmt.Errorf("journal a report: %w", err)
		}
	}
	acks := s.acks
	if s.acks = acks[:0]; len(acks) == 0 {
		return nil
	}
	return s.client.out.write(acks)
}
