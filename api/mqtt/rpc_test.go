package mqtt

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/model"
)

const (
	stopTopic   = "v1/devices/me/rpc/request/42"
	stopRequest = `{"method":"stop","params":{"when":"<1s"}}`
)

var stopPump = model.RPC{
	DeviceName: `pump "A"`, RequestID: 42, Method: "stop", Params: json.RawMessage(`{"when": "<1s"}`),
}

func (f *fixture) call(ctx context.Context, call model.RPC) <-chan error {
	result := make(chan error, 1)
	call.DeviceID = f.id("pump")
	go func() { result <- f.Calls.SendRPC(ctx, call) }()
	return result
}

func wantResult(t *testing.T, result <-chan error, want error) {
	t.Helper()
	if err := <-result; !errors.Is(err, want) {
		t.Fatalf("SendRPC() = %v, want %v", err, want)
	}
}

func TestCallEndsWithThePuback(t *testing.T) {
	forEachVersion(t, func(t *testing.T, version byte) {
		f := overTCP(t)
		c := f.login(version, "pump")
		c.subscribe(1, topicRPCRequest)
		result := f.call(t.Context(), stopPump)
		c.expect(publishPacket(version, 1, 1, stopTopic, stopRequest))
		// Neither the device's own packet id 1 nor a stray PUBACK settles the call.
		c.publish(1, 1, telemetry, "a")
		c.send(puback(2))
		c.expect(puback(1))
		c.expectNothing()
		if len(result) > 0 {
			t.Fatalf("SendRPC() = %v before the PUBACK", <-result)
		}
		c.send(puback(1), disconnect)
		wantResult(t, result, nil)
	})
}

func TestCallGoesToTheNewestSubscriber(t *testing.T) {
	f := overTCP(t)
	older, newer, other := f.login(v311, "pump"), f.login(v311, "pump"), f.login(v311, "fan")
	publisher := f.login(v311, "pump")
	other.subscribe(0, topicRPCRequest)
	wantResult(t, f.call(t.Context(), stopPump), model.ErrNotListening)

	older.subscribe(0, topicRPCRequest)
	newer.subscribe(0, topicRPCRequest)
	wantResult(t, f.call(t.Context(), stopPump), nil)
	newer.expect(publishPacket(v311, 0, 0, stopTopic, stopRequest))

	newer.unsubscribe(topicRPCRequest)
	wantResult(t, f.call(t.Context(), stopPump), nil)
	older.expect(publishPacket(v311, 0, 0, stopTopic, stopRequest))
	for _, c := range []*client{older, newer, publisher, other} {
		c.expectNothing()
	}
}

func TestOnlyAGatewayThatHasSubscribedRelaysCalls(t *testing.T) {
	f := overTCP(t)
	c := f.login(v5, "gateway")
	call := stopPump
	call.Gateway, call.Params = f.id("gateway"), nil
	wantResult(t, f.call(t.Context(), call), model.ErrNotListening)

	c.subscribe(1, topicGatewayRPC)
	script := f.login(v5, "gateway")
	script.publish(1, 1, "v1/gateway/telemetry", `{"pump":[{"rpm":1}]}`)
	script.expect(puback(1))
	defer script.expectNothing()
	result := f.call(t.Context(), call)
	c.expect(publishPacket(v5, 1, 1, "v1/gateway/rpc", `{"device":"pump \"A\"","data":{"id":42,"method":"stop","params":null}}`))
	c.send(puback(1))
	wantResult(t, result, nil)
}

func TestCallsFollowTheLatestSubscription(t *testing.T) {
	f := overTCP(t)
	c := f.login(v311, "pump")
	expectOn := func(topic string) {
		t.Helper()
		wantResult(t, f.call(t.Context(), stopPump), nil)
		c.expect(publishPacket(v311, 0, 0, topic, stopRequest))
	}
	for _, prefix := range []string{"v2/r/req/", "v1/devices/me/rpc/request/", "v2/r/req/j/", "v2/r/req/"} {
		c.subscribe(0, prefix+"+")
		expectOn(prefix + "42")
	}
	c.unsubscribe("v2/r/req/+")
	expectOn("v2/r/req/j/42")
}

func TestUnconfirmedCallFails(t *testing.T) {
	f := overTCP(t)
	c := f.login(v5, "pump", func(p *packets.Packet) { p.Properties.MaximumPacketSize = 100 })
	c.subscribe(1, topicRPCRequest)

	ctx, cancel := context.WithCancel(t.Context())
	result := f.call(ctx, stopPump)
	c.receive()
	cancel()
	wantResult(t, result, context.Canceled)

	result = f.call(t.Context(), stopPump)
	c.receive()
	c.send(frame(packets.Puback<<4, number(2), []byte{0x99}))
	if err := <-result; err == nil || !strings.Contains(err.Error(), "0x99") {
		t.Errorf("SendRPC() = %v, want the device's refusal", err)
	}

	large := stopPump
	large.Method = strings.Repeat("m", 100)
	if err := <-f.call(t.Context(), large); err == nil || !strings.Contains(err.Error(), "at most 100") {
		t.Errorf("SendRPC() = %v, want the device's size limit", err)
	}

	result = f.call(t.Context(), stopPump)
	c.receive()
	_ = c.socket.Close()
	wantResult(t, result, errConnectionEnded)
}

func TestCallsHonourReceiveMaximum(t *testing.T) {
	newPlant(t).onClock(t, func(t *testing.T, f *fixture) {
		c := f.login(v5, "pump", func(p *packets.Packet) { p.Properties.ReceiveMaximum = 1 })
		c.subscribe(1, topicRPCRequest)
		first, second := f.call(t.Context(), stopPump), f.call(t.Context(), stopPump)
		for id := 1; id <= 2; id++ {
			synctest.Wait()
			c.expect(publishPacket(v5, 1, id, stopTopic, stopRequest))
			c.expectNothing()
			c.send(puback(id))
		}
		wantResult(t, first, nil)
		wantResult(t, second, nil)
	})
}

func TestResumedSessionKeepsItsSubscription(t *testing.T) {
	f := overTCP(t)
	f.login(v311, "pump", clientID("plc"), resume).subscribe(0, topicRPCRequest)
	if f.login(v311, "fan", clientID("plc"), resume).connack.SessionPresent {
		t.Error("the fan has inherited the pump's session")
	}
	c := f.login(v311, "pump", clientID("plc"), resume)
	c.expectNothing()
	wantResult(t, f.call(t.Context(), stopPump), nil)
	c.expect(publishPacket(v311, 0, 0, stopTopic, stopRequest))

	f.login(v311, "pump", clientID("plc")).expectNothing()
	wantResult(t, f.call(t.Context(), stopPump), model.ErrNotListening)
}

func TestSessionLimits(t *testing.T) {
	const unlimited = `{"messages":null,"telemetryMessages":null,"telemetryDataPoints":null}`
	const common = `{"maxPayloadSize":65536,"maxInflightMessages":100,"rateLimits":` + unlimited
	f := overTCP(t)
	for token, want := range map[string]string{"pump": common + "}", "gateway": common + `,"gatewayRateLimits":` + unlimited + "}"} {
		c := f.login(v5, token)
		c.publish(1, 1, "v1/devices/me/rpc/request/7", `{"method": "getSessionLimits", "params": {}}`)
		c.expect(publishPacket(v5, 1, 1, "v1/devices/me/rpc/response/7", want), puback(1))
	}
	f.wantPayloads("")
}
