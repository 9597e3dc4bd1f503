package mqtt

import (
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

func receiveMaximum(n uint16) option {
	return func(p *packets.Packet) { p.Properties.ReceiveMaximum = n }
}

func TestAnswerFollowsItsRequestAndTheSubscriptionsQoS(t *testing.T) {
	f := overTCP(t)
	for _, test := range []struct{ request, body, answer, want string }{
		{"v1/devices/me/attributes/request/7", `{}`, "v1/devices/me/attributes/response/+", `{}`},
		{"v2/a/req/7", `{}`, "v2/a/res/+", `{}`},
		{"v2/a/req/j/7", `{}`, "v2/a/res/j/+", `{}`},
		{"v1/gateway/attributes/request", `{"id":1,"device":"fan","key":"k"}`, "v1/gateway/attributes/response", `{"id":1,"device":"fan"}`},
	} {
		c, topic := f.login(v5, "gateway"), strings.Replace(test.answer, "+", "7", 1)
		c.publish(1, 9, test.request, test.body)
		c.expect(publishPacket(v5, 1, 1, topic, test.want), puback(9))
		c.subscribe(0, test.answer)
		c.publish(0, 0, test.request, test.body)
		c.expect(publishPacket(v5, 0, 0, topic, test.want))
	}
	f.wantPayloads("")
}

func TestBadRequestIsAckedOnceItsTraceIsOnDisk(t *testing.T) {
	f := overTCP(t)
	c := f.login(v5, "pump")
	for i, test := range []struct{ topic, body, reason string }{
		{"v2/a/req/1", `[`, "clientKeys"},
		{"v2/r/req/j/1", `{}`, "method"},
		{"v1/gateway/connect", `{"device":"A"}`, "no gateway"},
		{"v2/fw/request/1/chunk/0", "many", "size in bytes"},
	} {
		commit := f.journal.hold()
		c.publish(1, 1, test.topic, test.body)
		c.expectNothing()
		commit.Finish(nil)
		c.expect(puback(1))
		if raw := f.journal.reports()[i]; raw.Topic != test.topic || raw.Payload != test.body || !strings.Contains(raw.Refusal, test.reason) {
			t.Errorf("journaled %+v, want a refusal of %v", raw, test)
		}
	}
}

func TestSecretsStayOutOfTraces(t *testing.T) {
	f := overTCP(t)
	for i, test := range []struct{ token, topic, body, reason string }{
		{"pump", topicClaim, `{"secretKey":"hush","durationMs":"long"}`, "durationMs"},
		{"pump", topicClaim, `{"secretKey":"hush"`, "JSON object"},
		{"pump", topicGatewayClaim, `{"fan":{"secretKey":"hush"}}`, "no gateway"},
		{"gateway", topicGatewayClaim, `{"fan":{"secretKey":"hush"},"pump":7}`, `"pump"`},
		{"pump", topicProvisionRequest, `{"provisionDeviceKey":"k","provisionDeviceSecret":"hush"}`, `user name "provision"`},
	} {
		c := f.login(v311, test.token)
		c.publish(1, 1, test.topic, test.body)
		c.expect(puback(1))
		if raw := f.journal.reports()[i]; raw.Payload != "" || strings.Contains(raw.Refusal, "hush") || !strings.Contains(raw.Refusal, test.reason) {
			t.Errorf("journaled %+v for %v", raw, test)
		}
	}
}

// A ping or a request gives up the room that a whole file takes, so neither may count while that is still in memory.
func TestNothingCountsWhileADownloadIsUnread(t *testing.T) {
	for _, packet := range [][]byte{pingreq, publishPacket(v311, 0, 0, "v2/r/res/1", "{}")} {
		newPlant(t).onClock(t, func(t *testing.T, f *fixture) {
			c := f.login(v311, "pump")
			c.subscribe(0, "v2/a")
			f.only().Push(false, make([]byte, 4*maxUnsentBytes))
			time.Sleep(time.Second)
			counted := func() bool {
				synctest.Wait()
				return f.Activity.LastSeen(f.id("pump")) == time.Now().UnixNano()
			}
			if c.send(packet); counted() {
				t.Errorf("% x counted before the download was read", packet)
			}
			if c.receive(); !counted() {
				t.Errorf("% x never counted", packet)
			}
		})
	}
}

func TestChunkErrorsAreSentAndTheConnectionStays(t *testing.T) {
	c := overTCP(t).login(v311, "pump")
	c.publish(1, 1, "v2/fw/request/1/chunk/0", "65537")
	c.expect(publishPacket(v311, 1, 1, "v2/fw/error", "PAYLOAD_TOO_LARGE"), puback(1))
	c.publish(0, 0, "v2/sw/request/1/chunk/0", "")
	c.expect(publishPacket(v311, 1, 2, "v2/fw/error", "NOT_FOUND"))
	c.subscribe(0, "v2/sw/error")
	c.publish(0, 0, "v2/sw/request/1/chunk/0", "")
	c.expect(publishPacket(v311, 0, 0, "v2/sw/error", "NOT_FOUND"))
}

func TestAnswersThatWaitForAPubackHoldUpNoReading(t *testing.T) {
	c := overTCP(t).login(v5, "pump", receiveMaximum(1))
	answer := func(id int) []byte { return publishPacket(v5, 1, id, "v2/a/res/"+strconv.Itoa(id), "{}") }
	for id := 1; id <= 3; id++ {
		c.publish(1, id, "v2/a/req/"+strconv.Itoa(id), "{}")
	}
	c.expect(answer(1), puback(1), puback(2), puback(3))
	for id := 1; id < 3; id++ {
		c.expectNothing()
		c.send(puback(id))
		c.expect(answer(id + 1))
	}
}

// only gives the server's side of the one connection.
func (f *fixture) only() (c *connection) {
	f.server.mu.Lock()
	defer f.server.mu.Unlock()
	for live := range f.server.live {
		c = live
	}
	return c
}

func TestClientThatFallsBehindIsDropped(t *testing.T) {
	f := overTCP(t)
	c := f.login(v5, "pump", receiveMaximum(1))
	c.subscribe(1, "v2/a")
	change := make([]byte, maxBacklogBytes/4)
	for range 5 {
		f.only().Push(false, change)
	}
	c.receive()
	c.expectNothing()
	f.only().Push(false, change)
	c.expectDropped(packets.ErrQuotaExceeded)
}

func TestSlowDownloadIsNotCutOff(t *testing.T) {
	newPlant(t).onClock(t, func(t *testing.T, f *fixture) {
		c := f.login(v311, "pump", keepAlive(30))
		c.subscribe(0, "v2/a")
		_ = c.socket.SetDeadline(time.Time{})
		const pieces = 20
		f.only().Push(false, make([]byte, pieces*maxUnsentBytes-10)) // the rest is the packet's header
		f.only().Push(false, []byte("next"))
		for range pieces {
			time.Sleep(writeTimeout - time.Second)
			if _, err := c.in.Discard(maxUnsentBytes); err != nil {
				t.Fatal(err)
			}
		}
		c.expect(publishPacket(v311, 0, 0, "v2/a", "next"))
	})
}

func TestProvisioningConnectionCanDoNothingElse(t *testing.T) {
	f := overTCP(t)
	c := f.login(v5, "pump", clientID("provision"))
	c.send(subscribePacket(v5, 0, topicRPCRequest, topicProvisionResponse))
	c.expect(frame(packets.Suback<<4, number(1), noProperties(v5), []byte{0x8F, 0}))
	c.publish(1, 1, topicProvisionRequest, `{"provisionDeviceKey":"k","provisionDeviceSecret":"s"}`)
	c.expect(publishPacket(v5, 0, 0, topicProvisionResponse, `{"errorMsg":"Provision data was not found!","status":"NOT_FOUND"}`), puback(1))
	c.expectNothing()
	if anonymous, devices := len(f.server.anonymous), f.server.config.Devices.Connections(); anonymous != 1 || devices != 0 {
		t.Errorf("it counts as %d strangers and %d devices", anonymous, devices)
	}
	for reason, packet := range map[packets.Code][]byte{
		packets.ErrTopicNameInvalid:     publishPacket(v5, 1, 1, telemetry, "{}"),
		packets.ErrPayloadFormatInvalid: publishPacket(v5, 1, 1, topicProvisionRequest, "[]"),
		packets.ErrPacketTooLarge:       publishPacket(v5, 1, 1, topicProvisionRequest, strings.Repeat(" ", maxControlBytes)),
	} {
		c := f.login(v5, "provision")
		c.send(packet)
		c.expectDropped(reason)
	}
	f.wantPayloads("")
}

func TestProvisioningConnectionEndsAfterAMinute(t *testing.T) {
	newPlant(t).onClock(t, func(_ *testing.T, f *fixture) {
		c := f.login(v311, "provision")
		time.Sleep(15 * time.Second)
		c.expectNothing()
		c.wantClosedBetween(45*time.Second, 45*time.Second)
	})
}

func FuzzRequestOf(f *testing.F) {
	for _, route := range routes {
		f.Add(withNumbers(route.topic, 12, -3))
	}
	f.Fuzz(func(t *testing.T, topic string) {
		if r := requestOf(topic); r.route != nil && requestOf(withNumbers(r.topic, r.numbers[:]...)) != r {
			t.Errorf("%q is read as %s with %v, which reads as another", topic, r.topic, r.numbers)
		}
	})
}
