package source

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/internal/model"
)

func (r *rig) callTo(device string, request int32) model.RPC {
	return model.RPC{DeviceName: device, Gateway: r.all[0].id, RequestID: request, Method: "stop", Params: json.RawMessage(`{"why":"t > 80"}`)}
}

func (r *rig) listen(filter string) <-chan paho.Message {
	calls := make(chan paho.Message, 1000)
	r.await(r.client().Subscribe(filter, 1, func(_ paho.Client, call paho.Message) { calls <- call }))
	return calls
}

func TestCommandIsSentAtItsPuback(t *testing.T) {
	onEveryBroker(t, func(t *testing.T, r *rig) {
		r.config.Commands.Topic = "plant/${deviceName}/command/${requestId}"
		r.start()
		calls := r.listen("plant/+/command/#")
		if err := r.SendRPC(t.Context(), r.callTo("pump ${requestId}", 7)); err != nil {
			t.Fatal(err)
		}
		call := <-calls
		if got := call.Topic() + " " + string(call.Payload()); got != `plant/pump ${requestId}/command/7 {"id":7,"method":"stop","params":{"why":"t > 80"}}` || call.Qos() != 1 {
			t.Errorf("the device got %s at QoS %d", got, call.Qos())
		}
		var many errgroup.Group
		for request := range int32(10 * maxCommandsInFlight) {
			many.Go(func() error { return r.SendRPC(t.Context(), r.callTo("pump", request)) })
		}
		if err := many.Wait(); err != nil {
			t.Fatal(err)
		}
		r.wantPayloads()
	})
}

func TestCommandIsSentAtItsReply(t *testing.T) {
	for _, c := range []struct{ template, topic, right, wrongTopic, wrong string }{
		{"plant/${deviceName}/reply/${requestId}", "plant/pump/reply/7", "done", "plant/fan/reply/7", "done"},
		{"plant/${deviceName}/reply", "plant/pump/reply", `{"id":7}`, "plant/pump/reply", `{"id":6}`},
	} {
		t.Run(c.template, func(t *testing.T) {
			onEveryBroker(t, func(t *testing.T, r *rig) {
				r.config.Commands = CommandsConfig{Topic: "down/${deviceName}", ReplyTopic: c.template}
				r.start()
				calls := r.listen("down/pump")
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				result := make(chan error, 1)
				go func() { result <- r.SendRPC(ctx, r.callTo("pump", 7)) }()
				<-calls
				r.publish(c.wrongTopic, c.wrong)
				if r.wantPayloads(); len(result) > 0 {
					t.Fatalf("SendRPC() = %v before the reply", <-result)
				}
				r.publish(c.topic, c.right)
				if err := <-result; err != nil {
					t.Fatal(err)
				}
				if err := r.SendRPC(within(t, 50*time.Millisecond), r.callTo("pump", 8)); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("SendRPC() = %v with no reply", err)
				}
				r.wantPayloads()
			})
		})
	}
}

func TestCommandsThatCannotBeSent(t *testing.T) {
	r := newRig(t, startMochi(t))
	expect := func(call model.RPC, want error) {
		t.Helper()
		if err := r.SendRPC(t.Context(), call); !errors.Is(err, want) {
			t.Errorf("SendRPC() to %q = %v; want %v", call.DeviceName, err, want)
		}
	}
	r.start()
	expect(r.callTo("pump", 1), model.ErrNotListening)
	r.config.Commands.Topic = "${deviceName}/command"
	r.start()
	for _, name := range []string{"a/b", "+", "a#", "$SYS", "a\uffff"} {
		expect(r.callTo(name, 1), model.ErrInvalid)
	}
	expect(model.RPC{DeviceName: "pump", Gateway: uuid.New()}, model.ErrNotListening)
	if err := r.SendRPC(t.Context(), r.callTo("secret", 1)); err == nil || errors.Is(err, model.ErrNotListening) {
		t.Errorf("SendRPC() = %v for a topic that the broker refuses", err)
	}
	expect(r.callTo("pump", 1), nil)
	r.stop()
	expect(r.callTo("pump", 1), model.ErrNotListening)
}
