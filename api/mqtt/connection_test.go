package mqtt

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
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
	"second CONNECT":               {connectPacket(v5, "fan"), packets.ErrProtocolViolationSecondConnect},
}

func TestMalformedPacketClosesOnlyItsConnection(t *testing.T) {
	for name, test := range malformed {
		t.Run(name, func(t *testing.T) {
			f := overTCP(t)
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
	synctest.Test(t, func(t *testing.T) {
		c := overPipes(t).open(v311)
		c.send(connectPacket(v311, "pump")[:5])
		c.wantClosedBetween(connectTimeout, connectTimeout)
	})
}

func TestKeepAlive(t *testing.T) {
	for asked, period := range map[uint16]time.Duration{20: 20 * time.Second, 0: 10 * time.Minute, 43691: 43691 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			c := overPipes(t).login(v311, "pump", keepAlive(asked))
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
	synctest.Test(t, func(t *testing.T) {
		f := overPipes(t)
		c := f.login(v311, "pump", keepAlive(8))
		defer f.journal.hold().Finish(nil)
		for id := 1; id <= maxUnacked+1; id++ {
			c.publish(1, id, telemetry, "{}")
		}
		c.wantClosedBetween(12*time.Second, 14*time.Second+flushTimeout)
	})
}

func TestClientThatNeverReadsHurtsOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := overPipes(t)
		deaf, other := f.login(v311, "pump"), f.login(v311, "fan")
		deaf.subscribe(0, filterRPCRequests)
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
	c.subscribe(0, filterRPCRequests)
	call := stopPump
	call.Method = string(slices.Repeat([]byte("0123456789abcdef"), 1<<19))
	result := f.call(t.Context(), call)
	if _, err := c.in.Peek(1); err != nil {
		t.Fatal(err)
	}
	c.publish(1, 1, telemetry, "a")
	want := publishPacket(v311, 0, 0, stopTopic, `{"method":"`+call.Method+`","params":{"when":"<1s"}}`)
	if !slices.Equal(c.receive(), want) {
		t.Error("the call arrived damaged")
	}
	c.expect(puback(1))
	wantResult(t, result, nil)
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
	f := overPipes(t)
	f.acceptErrors <- syscall.EMFILE
	f.login(v311, "pump")
}

func TestServeReportsAListenerClosedUnderIt(t *testing.T) {
	listener := &pipeListener{closed: make(chan struct{})}
	_ = listener.Close()
	if err := overPipes(t).server.Serve(listener); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Serve() = %v, want net.ErrClosed", err)
	}
}

func TestStrangersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := overPipes(t)
		known := f.login(v311, "pump")
		for range maxAnonymous - 1 {
			f.server.anonymous.take(nil)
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
		traffic := slices.Concat(subscribePacket(version, 1, filterRPCRequests), publishPacket(version, 2, 1, telemetry, "{}"),
			frame(packets.Pubrel<<4|2, number(1)), puback(1), pingreq,
			publishPacket(version, 1, 2, topicRPCRequest+"1", `{"method":"getSessionLimits"}`), disconnect)
		f.Add(version, traffic)
		f.Add(byte(0), append(connectPacket(version, "pump", clientID("a"), resume), traffic...))
	}
	for _, test := range malformed {
		f.Add(v5, test.packet)
	}
	f.Fuzz(func(t *testing.T, version byte, input []byte) {
		synctest.Test(t, func(t *testing.T) {
			fixture := overPipes(t)
			c := fixture.open(version)
			if version >= v31 && version <= v5 {
				c.send(connectPacket(version, "pump"))
			}
			go func() { _, _ = io.Copy(io.Discard, c.socket) }()
			_, _ = c.socket.Write(input)
			_ = c.socket.Close()
			synctest.Wait()
			fixture.awaitConnections(0)
			fixture.login(v5, "fan").expectNothing()
		})
	})
}
