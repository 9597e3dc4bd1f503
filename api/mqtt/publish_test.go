package mqtt

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestAcksWaitForTheirCommitAndKeepOrder(t *testing.T) {
	forEachVersion(t, func(t *testing.T, version byte) {
		f := overTCP(t)
		c := f.login(version, "pump")
		first := f.journal.hold()
		c.publish(1, 9, telemetry, "a")
		c.publish(1, 3, "v1/devices/me/rpc/response/4", "reply")
		c.expectNothing()
		second := f.journal.hold()
		c.publish(2, 7, telemetry, "b")
		c.publish(0, 0, telemetry, "c")
		c.publish(1, 5, "v2/r/res/5", "reply")
		c.expectNothing()

		first.Finish(nil)
		c.expect(puback(9), puback(3))
		c.expectNothing()
		second.Finish(nil)
		c.expect(frame(packets.Pubrec<<4, number(7)), puback(5))
		f.wantPayloads("a b c")
		if raw := f.journal.reports()[0]; raw.Sender != f.id("pump") || raw.Topic != telemetry {
			t.Errorf("journaled %+v, want the pump's telemetry", raw)
		}
	})
}

func TestAcksOfACommitLeaveInOneWrite(t *testing.T) {
	f := newPlant(t).overPipes(t)
	c := f.login(v311, "pump")
	commit := f.journal.hold()
	for id := 1; id <= 100; id++ {
		c.publish(1, id, telemetry, "{}")
	}
	c.expectNothing()
	commit.Finish(nil)
	if n, err := c.socket.Read(make([]byte, 1000)); n != 400 {
		t.Errorf("the first write has %d bytes (%v), want 400", n, err)
	}
}

func TestAnyTopicIsJournaledAndAcked(t *testing.T) {
	f := overTCP(t)
	c := f.login(v5, "pump")
	topics := []string{"$SYS/uptime", "a/#", "", "\xff\x00", strings.Repeat("t", 65535),
		"v1/devices/me/rpc/request/one", "v2/a/req/2147483648", "v2/r/res/p/1", "v1/devices/me/rpc/response/1/more"}
	for i, topic := range topics {
		c.publish(1, 1, topic, `{"method":"other"}`)
		c.expect(puback(1))
		if got := f.journal.reports()[i].Topic; got != topic {
			t.Errorf("journaled topic %.40q, want %.40q", got, topic)
		}
	}
}

func TestLongRunOfRubbishHoldsNoSlot(t *testing.T) {
	f := overTCP(t)
	c := f.login(v311, "pump")
	rubbish := []string{"", "starting up", `{"bar":2`, "{}", "\x00\xfe"}
	for id := 1; id <= 1500; id++ {
		c.publish(1, id, telemetry, rubbish[id%len(rubbish)])
	}
	c.publish(1, 1501, telemetry, `{"bar":2.5}`)
	for id := 1; id <= 1501; id++ {
		c.expect(puback(id))
	}
	if reports := f.journal.reports(); len(reports) != 1501 || reports[1500].Payload != `{"bar":2.5}` {
		t.Errorf("journaled %d reports, want 1501 with the good one last", len(reports))
	}
}

func TestQoS2RepeatIsJournaledOnce(t *testing.T) {
	forEachVersion(t, func(t *testing.T, version byte) {
		f := overTCP(t)
		c := f.login(version, "pump")
		pubrec := frame(packets.Pubrec<<4, number(8))
		commit := f.journal.hold()
		c.publish(2, 8, telemetry, "a")
		c.publish(2, 8, telemetry, "a")
		c.expectNothing()
		commit.Finish(nil)
		c.expect(pubrec, pubrec)
		c.send(frame(packets.Pubrel<<4|2, number(8)))
		c.expect(frame(packets.Pubcomp<<4, number(8)))
		c.publish(2, 8, telemetry, "b")
		c.expect(pubrec)
		f.wantPayloads("a b")
	})
}

func TestFailedCommitIsNeverAcked(t *testing.T) {
	forEachVersion(t, func(t *testing.T, version byte) {
		f := overTCP(t)
		c := f.login(version, "pump")
		good := f.journal.hold()
		c.publish(1, 1, telemetry, "a")
		c.expectNothing()
		bad := f.journal.hold()
		c.publish(1, 2, telemetry, "b")
		c.publish(1, 3, "v2/r/res/1", "reply")
		c.expectNothing()
		good.Finish(nil)
		bad.Finish(errors.New("disk failed"))
		c.expect(puback(1))
		c.expectDropped(packets.ErrImplementationSpecificError)
	})
}

func TestRefusedReportClosesAfterEarlierAcks(t *testing.T) {
	f := overTCP(t)
	c := f.login(v5, "pump")
	commit := f.journal.hold()
	c.publish(1, 1, telemetry, "a")
	c.expectNothing()
	f.journal.set(func() { f.journal.refusal = errors.New("disk full") })
	c.publish(1, 2, telemetry, "b")
	f.awaitConnections(0)
	commit.Finish(nil)
	c.expect(puback(1))
	c.expectDropped(packets.ErrImplementationSpecificError)
}

func TestUnackedReportsAreBounded(t *testing.T) {
	newPlant(t).onClock(t, func(t *testing.T, f *fixture) {
		c := f.login(v311, "pump")
		commit := f.journal.hold()
		const count = 3 * maxUnacked
		go func() {
			for id := 1; id <= count; id++ {
				_, _ = c.socket.Write(publishPacket(v311, 1, id, telemetry, "{}"))
			}
		}()
		synctest.Wait()
		if got := len(f.journal.reports()); got != maxUnacked+1 {
			t.Errorf("%d reports wait for the commit, want %d", got, maxUnacked+1)
		}
		commit.Finish(nil)
		for id := 1; id <= count; id++ {
			c.expect(puback(id))
		}
	})
}

func TestSizeLimitCountsOnlyThePayload(t *testing.T) {
	forEachVersion(t, func(t *testing.T, version byte) {
		f := overTCP(t)
		c := f.login(version, "pump")
		largest := strings.Repeat("x", maxReportBytes)
		c.publish(1, 1, telemetry, largest)
		c.publish(1, 2, "batch", largest+"x")
		c.publish(0, 0, "batch", largest+"xx")
		c.publish(1, 3, telemetry, "small")
		c.expect(puback(1), puback(2), puback(3))
		f.wantPayloads(largest + "   small")
		if raw := f.journal.reports()[1]; raw.Topic != "batch" || !strings.Contains(raw.Refusal, "100001 bytes") {
			t.Errorf("journaled %+v, want a refusal with the topic and size", raw)
		}
	})
}

func TestPropertiesAreSkipped(t *testing.T) {
	f := overTCP(t)
	c := f.login(v5, "pump")
	property := slices.Concat([]byte{packets.PropUser}, text("note"), text(strings.Repeat("n", 60_000)))
	properties := frame(0, property, property)[1:]
	c.send(frame(packets.Publish<<4|2, text(telemetry), number(1), properties, []byte("a")))
	c.expect(puback(1))
	f.wantPayloads("a")
}

func TestLargestPacketIsNotBuffered(t *testing.T) {
	f := overTCP(t)
	c := f.login(v311, "pump")
	const remaining = 1<<28 - 1
	header := slices.Concat(text(telemetry), number(1))
	chunk := make([]byte, 1<<20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	c.send([]byte{packets.Publish<<4 | 2, 0xff, 0xff, 0xff, 0x7f}, header)
	for left := remaining - len(header); left > 0; left -= len(chunk) {
		if _, err := c.socket.Write(chunk[:min(left, len(chunk))]); err != nil {
			t.Fatal(err)
		}
	}
	c.publish(1, 2, telemetry, "small")
	c.expect(puback(1), puback(2))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 8<<20 {
		t.Errorf("allocated %d bytes", allocated)
	}
	if refusal := f.journal.reports()[0].Refusal; !strings.Contains(refusal, strconv.Itoa(remaining-len(header))) {
		t.Errorf("refusal %q lacks the size", refusal)
	}
}

func TestClientThatLeavesAtOnceLosesNothing(t *testing.T) {
	for qos := range byte(2) {
		t.Run(fmt.Sprint("QoS", qos), func(t *testing.T) {
			f := newPlant(t).overPipes(t)
			open := f.journal.block()
			burst := connectPacket(v311, "pump")
			for id := 1; id <= 10; id++ {
				burst = append(burst, publishPacket(v311, qos, id, telemetry, strconv.Itoa(id))...)
				burst = append(burst, pingreq...)
			}
			c := f.open(v311)
			c.send(burst, disconnect)
			_ = c.socket.Close() // so every write of the server fails, the CONNACK first
			open()
			f.awaitReports(10)
			f.wantPayloads("1 2 3 4 5 6 7 8 9 10")
		})
	}
}

func TestPacketsMayArriveByteByByte(t *testing.T) {
	f := newPlant(t).overPipes(t)
	c := f.open(v5)
	payload := strings.Repeat("p", 3*512)
	for _, b := range slices.Concat(connectPacket(v5, "pump"), publishPacket(v5, 1, 300, telemetry, payload)) {
		c.send([]byte{b})
	}
	c.receive()
	c.expect(puback(300))
	f.wantPayloads(payload)
}
