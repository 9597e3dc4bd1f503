package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
)

// Calls times two-way calls to a device that answers at once, while other devices report at rate.
func (s Subject) Calls(ctx context.Context, devices, rate, calls int) (Figures, error) {
	reporting, responder := newFleet(Options{Devices: devices}), &device{name: benchName + "-responder"}
	if err := s.server().prepare(ctx, &fleet{devices: append([]*device{responder}, reporting.devices...)}, s.Progress); err != nil {
		return nil, err
	}
	link, err := dial(ctx, s.MQTT, login{token: responder.token, filters: sdkFilters, qos: 1})
	if err != nil {
		return nil, fmt.Errorf("connect %s to MQTT at %s: %w", responder.name, s.MQTT, err)
	}
	ctx, abort := context.WithCancelCause(ctx)
	var responding sync.WaitGroup
	responding.Go(func() { abort(fmt.Errorf("%s: %w", responder.name, echoCalls(link))) })
	defer responding.Wait()
	defer link.disconnect()

	roundTrip := timing{"Two-way RPC round trip", func() question { return echoQuestion(responder) }, 99, 20}
	figures, err := s.duringIngest(ctx, Options{Devices: devices, InFlight: DefaultInFlight, Rate: rate}, reporting,
		func(ctx context.Context) (Figures, error) { return s.ask(ctx, calls, roundTrip) })
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return figures, s.server().verify(ctx, reporting)
}

func echoQuestion(responder *device) question {
	word := rand.Text()
	return question{"/api/rpc/twoway/" + responder.id, object{"method": "echo", "params": word}, func(answer []byte) error {
		var echoed struct{ Params string }
		if json.Unmarshal(answer, &echoed) != nil || echoed.Params != word {
			return fmt.Errorf("got %.200s, which is not the call with the params %s", answer, word)
		}
		return nil
	}}
}

// echoCalls acknowledges each call and replies with its body, at QoS 1 as the SDK does, until the connection fails.
func echoCalls(link *session) error {
	for replies := 0; ; replies++ {
		call, err := link.await(packetPublishQoS1)
		if err != nil {
			return err
		}
		// At QoS 1, the packet id lies between the topic and the message.
		rest := call.payload()
		if len(rest) < 2 {
			return errors.New("got a PUBLISH that is cut short")
		}
		topic := string(call.body[2 : len(call.body)-len(rest)])
		reply := appendPublishHead(nil, strings.Replace(topic, "/request/", "/response/", 1), uint16(replies%math.MaxUint16+1))
		out := appendPacket(appendPacket(nil, packet{packetPuback, rest[:2]}), packet{packetPublishQoS1, append(reply, rest[2:]...)})
		if _, err := link.Write(out); err != nil {
			return err
		}
	}
}
