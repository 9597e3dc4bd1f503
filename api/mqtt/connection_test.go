package mqtt

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

var malformed = map[string]struct {
	packet []byte
	reason packets.Code
}{
	"subscription without options": {frame(packets.Subscribe<<4|2, number(1), []byte{0}, text("v2/a")), packets.ErrMalformedPacket},
	"topic past the end":           {frame(packets.Publish<<4, number(9), []byte("ab")), packets.ErrMalformedPacket},
	"no properties":                {frame(packets.Publish<<4, text("t")), packets.ErrMalformedProperties},
	"properties past the end":      {frame(packets.Publish<<4, text("t"), []byte{5}), packets.ErrMalformedProperties},
	"packet id 0":                  {publishPacket(v5, 1, 0, telemetry, "a"), packets.ErrProtocolViolationNoPacketID},
	"QoS 3":                        {publishPacket(v5, 3, 1, telemetry, "a"), packets.ErrProtocolViolationQosOutOfRange},
	"endless length":               {[]byte{packets.Publish << 4, 0x80, 0x80, 0x80, 0x80}, packets.ErrMalformedVariableByteInteger},
	"huge subscription":            {[]byte{packets.Subscribe<<4 | 2, 0x80, 0x80, 0x01}, packets.ErrPacketTooLarge},
	"a server's packet":            {frame(packets.Pingresp << 4), packets.ErrProtocolViolation},
	"truncated PUBACK":             {frame(packets.Puback<<4, []byte{1}), packets.ErrMalformedPacket},
	"second CONNECT":               {connectPacket(v5, "fan"), packets.ErrProtocolViolationSecondConnect},
}

func TestMalformedPacketClosesOnlyItsConnection(t *testing.T) {
	p := newPlant(t)
	for name, test := range malformed {
		t.Run(name, func(t *testing.T) {
			f := p.overPipes(t)
			bystander, c := f.login(v5, "pump"), f.login(v5, "pump")
			commit := f.journal.hold()
			c.send(publishPacket(v5, 1, 1, telemetry, "good"), test.packet)
			f.awaitConnections(1)
			commit.Finish(nil)
			c.expect(puback(1))
			c.expectDropped(test.reason)
			bystander.expectNothing()
			f.wantPayloads("good")
		})
	}
}

// wantClosedBetween waits, on synctest's clock, for the server to close the connection.
func (c *client) wantClosedBetween(earliest, latest time.Duration) {
	c.t.Helper()
	start := time.Now()
	_ = c.socket.SetDeadline(start.Add(2 * latest))
	_, _ = io.Copy(io.Discard, c.in)
	if took := time.Since(start); took < earliest || took > latest {
		c.t.Errorf("closed after %v, want %v to %v", took, earliest, latest)
	}
}

func TestUnfinishedConnectTimesOut(t *testing.T) {
	newPlant(t).onClock(t, func(_ *testing.T, f *fixture) {
		c := f.open(v311)
		c.send(connectPacket(v311, "pump")[:5])
		c.wantClosedBetween(connectTimeout, connectTimeout)
	})
}

func TestPacketThatTricklesIsCutOff(t *testing.T) {
	newPlant(t).onClock(t, func(_ *testing.T, f *fixture) {
		c := f.login(v311, "pump")
		_ = c.socket.SetDeadline(time.Time{})
		packet := publishPacket(v311, 1, 1, telemetry, strings.Repeat("x", 10*trickleBytes))
		for piece := range slices.Chunk(packet, trickleBytes) {
			time.Sleep(trickleTimeout - time.Second)
			c.send(piece)
		}
		c.expect(puback(1))
		time.Sleep(2 * trickleTimeout)
		c.send(packet[:1])
		done := make(chan struct{})
		go func() {
			defer close(done)
			for i, err := 1, error(nil); err == nil; i++ {
				time.Sleep(7 * time.Second)
				_, err = c.socket.Write(packet[i : i+1])
			}
		}()
		c.wantClosedBetween(trickleTimeout, trickleTimeout)
		<-done
	})
}

func TestKeepAlive(t *testing.T) {
	for asked, period := range map[uint16]time.Duration{20: 20 * time.Second, 0: 10 * time.Minute, 43691: 43691 * time.Second} {
		newPlant(t).onClock(t, func(_ *testing.T, f *fixture) {
			c := f.login(v311, "pump", keepAlive(asked))
			_ = c.socket.SetDeadline(time.Time{})
			for range 3 {
				time.Sleep(period * 14 / 10)
				c.expectNothing()
			}
			c.wantClosedBetween(period*6/4, period*7/4)
		})
	}
}

func TestConnectionThatCannotBeReadIsClosed(t *testing.T) {
	newPlant(t).onClock(t, func(_ *testing.T, f *fixture) {
		c := f.login(v311, "pump", keepAlive(8))
		defer f.journal.hold().Finish(nil)
		for id := 1; id <= maxUnacked+1; id++ {
			c.publish(1, id, telemetry, "{}")
		}
		c.wantClosedBetween(12*time.Second, 14*time.Second+flushTimeout)
	})
}

func TestClientThatNeverReadsHurtsOnlyItself(t *testing.T) {
	newPlant(t).onClock(t, func(t *testing.T, f *fixture) {
		deaf, other := f.login(v311, "pump"), f.login(v311, "fan")
		deaf.subscribe(0, topicRPCRequest)
		_ = deaf.socket.SetDeadline(time.Time{})
		start := time.Now()
		flooded := make(chan struct{})
		go func() {
			defer close(flooded)
			flood := slices.Repeat(publishPacket(v311, 1, 1, telemetry, ""), 100)
			for err := error(nil); err == nil; {
				_, err = deaf.socket.Write(flood)
			}
		}()
		time.Sleep(time.Second)
		if got := len(f.journal.reports()); got > maxUnsentBytes/4+maxUnacked+2 {
			t.Errorf("took %d reports from a client that reads nothing", got)
		}
		other.publish(1, 1, telemetry, "{}")
		other.expect(puback(1))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantResult(t, f.call(ctx, stopPump), context.DeadlineExceeded)
		<-flooded
		if took := time.Since(start); took != writeTimeout {
			t.Errorf("closed after %v, want %v", took, writeTimeout)
		}
	})
}

func TestOutputSurvivesAFullSocket(t *testing.T) {
	f := overTCP(t)
	c := f.login(v311, "pump")
	c.subscribe(0, topicAttributes)
	change := strings.Repeat("0123456789abcdef", 1<<19)
	f.only().Push(false, []byte(change))
	c.publish(1, 1, telemetry, "a")
	if !slices.Equal(c.receive(), publishPacket(v311, 0, 0, topicAttributes, change)) {
		t.Error("the message arrived damaged")
	}
	c.expect(puback(1))
}

func TestCloseFlushesAcks(t *testing.T) {
	forEachVersion(t, func(t *testing.T, version byte) {
		f := overTCP(t)
		silent, c := f.open(version), f.login(version, "pump")
		commit := f.journal.hold()
		c.publish(1, 1, telemetry, "a")
		c.expectNothing()
		go f.server.Close()
		f.awaitConnections(0)
		c.publish(1, 2, telemetry, "too late")
		commit.Finish(nil)
		c.expect(puback(1))
		c.expectDropped(packets.ErrServerShuttingDown)
		silent.expectClosed()
		f.wantPayloads("a")
	})
}

func TestAcceptOutlastsErrors(t *testing.T) {
	f := newPlant(t).overPipes(t)
	f.acceptErrors <- syscall.EMFILE
	f.login(v311, "pump")
}

func TestServeReportsAListenerClosedUnderIt(t *testing.T) {
	listener := &pipeListener{closed: make(chan struct{})}
	_ = listener.Close()
	if err := newPlant(t).overPipes(t).server.Serve(listener); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Serve() = %v, want net.ErrClosed", err)
	}
}

func TestStrangersAreBounded(t *testing.T) {
	newPlant(t).onClock(t, func(t *testing.T, f *fixture) {
		known := f.login(v311, "pump")
		for range maxAnonymous - 1 {
			f.server.anonymous.take(nil)
			defer f.server.anonymous.release()
		}
		f.open(v311)
		known.expectNothing()
		start := time.Now()
		f.login(v311, "fan")
		if waited := time.Since(start); waited != connectTimeout {
			t.Errorf("waited %v for a slot, want %v", waited, connectTimeout)
		}
	})
}

// FuzzConnection sends any bytes, before or after a login. The connection must end and leave nothing behind.
func FuzzConnection(f *testing.F) {
	for _, version := range []byte{v31, v311, v5} {
		traffic := slices.Concat(subscribePacket(version, 1, topicRPCRequest), publishPacket(version, 2, 1, telemetry, "{}"),
			frame(packets.Pubrel<<4|2, number(1)), puback(1), pingreq,
			publishPacket(version, 1, 2, "v2/r/req/1", `{"method":"getSessionLimits"}`), disconnect)
		f.Add(version, traffic)
		f.Add(byte(0), append(connectPacket(version, "pump", clientID("a"), resume), traffic...))
	}
	for _, test := range malformed {
		f.Add(v5, test.packet)
	}
	f.Add(byte(0), append(connectPacket(v5, provisionLogin), publishPacket(v5, 1, 1, topicProvisionRequest, "{}")...))
	for _, route := range routes {
		f.Add(v311, publishPacket(v311, 1, 1, withNumbers(route.topic, 1, 0), `{"device":"A","id":1,"method":"m"}`))
	}
	p := newPlant(f)
	f.Fuzz(func(t *testing.T, version byte, input []byte) {
		fixture := p.overPipes(t)
		bystander, c := fixture.login(v5, "fan"), fixture.open(version)
		if version >= v31 && version <= v5 {
			c.send(connectPacket(version, "gateway"))
		}
		go func() { _, _ = io.Copy(io.Discard, c.socket) }()
		_, _ = c.socket.Write(input)
		_ = c.socket.Close()
		fixture.eventually("the connection's end", func() bool { return len(fixture.server.sockets) == 1 })
		bystander.expectNothing()
	})
}
