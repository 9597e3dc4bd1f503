package bench

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"
)

const (
	// alarmTag is the template of the command's params, by which a probe knows which report it answers.
	alarmTag = "${deviceName}#${value.seq}"
	// alarmWait is how long after its last report a probe waits for commands.
	alarmWait = 2 * time.Second
	// longestSleep keeps a slowly paced run prompt to interrupt.
	longestSleep = 250 * time.Millisecond
	// unused marks a packet id that is not in flight.
	unused = time.Duration(-1)
)

// publisher drives one connection from one goroutine: it fills the window with
// one write, and takes the acknowledgements with one read. Durations count from the load's start.
type publisher struct {
	load    *load
	session *session
	next    int64 // number of its next report

	sentAt  []time.Duration // by packet id - 1
	freeIDs []uint16
	// alarms holds when each report was due whose command has not come yet.
	alarms map[string]time.Duration

	body, out []byte
}

func newPublisher(l *load, s *session, connection int) *publisher {
	p := &publisher{load: l, session: s, next: int64(connection), alarms: map[string]time.Duration{}}
	for id := l.InFlight; id > 0; id-- {
		p.sentAt, p.freeIDs = append(p.sentAt, unused), append(p.freeIDs, uint16(id))
	}
	return p
}

func (p *publisher) run(ctx context.Context) error {
	for now := p.now(); p.load.includes(p.next, now); now = p.now() {
		if err := cmp.Or(ctx.Err(), p.refill(now)); err != nil {
			return err
		}
		if !p.load.includes(p.next, now) {
			break
		}
		if err := p.await(); err != nil {
			return err
		}
	}
	return p.finish()
}

func (p *publisher) now() time.Duration { return time.Since(p.load.start) }

func (p *publisher) inFlight() int { return len(p.sentAt) - len(p.freeIDs) }

// refill sends the reports that are due and fit the window.
func (p *publisher) refill(now time.Duration) error {
	p.out = p.out[:0]
	nowMicros := p.load.start.UnixMicro() + now.Microseconds()
	for len(p.freeIDs) > 0 && p.load.includes(p.next, now) {
		due := now
		if p.load.Rate > 0 {
			if due = p.load.due(p.next); due > now {
				break
			}
		}
		p.appendReport(nowMicros, due)
	}
	if len(p.out) == 0 {
		return nil
	}
	_, err := p.session.Write(p.out)
	return err
}

func (p *publisher) appendReport(nowMicros int64, due time.Duration) {
	d := p.load.fleet.devices[p.next%int64(p.load.Devices)]
	p.next += int64(len(p.load.publishers))
	d.advance(nowMicros, due)
	if d.alarming {
		p.alarms[d.name+"#"+strconv.FormatInt(d.sent, 10)] = due
		p.load.alarmsRaised.Add(1)
	}
	id := p.freeIDs[len(p.freeIDs)-1]
	p.freeIDs, p.sentAt[id-1] = p.freeIDs[:len(p.freeIDs)-1], due
	p.body = d.appendPayload(appendPublishHead(p.body[:0], d.topic, id))
	p.out = appendPacket(p.out, packet{packetPublishQoS1, p.body})
}

// await returns when something has arrived or the next report can go.
func (p *publisher) await() error {
	if p.load.Rate == 0 || len(p.freeIDs) == 0 {
		return p.receive(time.Time{})
	}
	due := p.load.start.Add(p.load.due(p.next))
	if p.inFlight() > 0 || len(p.alarms) > 0 {
		return p.receive(due)
	}
	time.Sleep(min(time.Until(due), longestSleep))
	return nil
}

// finish takes the last acknowledgements and commands.
func (p *publisher) finish() error {
	for p.inFlight() > 0 {
		if err := p.receive(time.Time{}); err != nil {
			return err
		}
	}
	for deadline := time.Now().Add(alarmWait); len(p.alarms) > 0 && time.Now().Before(deadline); {
		if err := p.receive(deadline); err != nil {
			return err
		}
	}
	return nil
}

// receive reads once, until deadline if that is not zero, and handles what came.
func (p *publisher) receive(deadline time.Time) error {
	if err := p.session.SetReadDeadline(deadline); err != nil {
		return err
	}
	if err := p.session.fill(); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("connection lost with %d reports in flight: %w", p.inFlight(), err)
	}
	now := p.now()
	for arrived, ok := p.session.next(); ok; arrived, ok = p.session.next() {
		switch arrived.header {
		case packetPuback:
			if err := p.acknowledge(arrived.body, now); err != nil {
				return err
			}
		case packetPublishQoS0:
			p.command(arrived.payload(), now)
		}
	}
	return nil
}

func (p *publisher) acknowledge(body []byte, now time.Duration) error {
	var id uint16
	if len(body) == 2 {
		id = binary.BigEndian.Uint16(body)
	}
	if id == 0 || int(id) > len(p.sentAt) || p.sentAt[id-1] == unused {
		return fmt.Errorf("got a PUBACK for packet %d, which is not in flight", id)
	}
	p.load.ackLatency.record(now - p.sentAt[id-1])
	p.load.acknowledged.Add(1)
	p.freeIDs, p.sentAt[id-1] = append(p.freeIDs, id), unused
	return nil
}

// command times the RPC of an alarm, in a device's or a gateway's form, and ignores any other.
func (p *publisher) command(payload []byte, now time.Duration) {
	var call struct {
		Params string
		Data   struct{ Params string }
	}
	if json.Unmarshal(payload, &call) != nil {
		return
	}
	tag := cmp.Or(call.Params, call.Data.Params)
	if due, awaited := p.alarms[tag]; awaited {
		p.load.alarmLatency.record(now - due)
		delete(p.alarms, tag)
	}
}
