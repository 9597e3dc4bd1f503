package source

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/model"
)

// maxCommandsInFlight is below the limit of 20 that Mosquitto has by default.
const maxCommandsInFlight = 16

var errConnectionEnded = errors.New("the connection ended")

func (b *broker) sendRPC(ctx context.Context, call model.RPC) error {
	s := b.live.Load()
	switch {
	case b.command.filter == "":
		return fmt.Errorf("%w: the broker %q has no commands.topic", model.ErrNotListening, b.Name)
	case !fitsOneLevel(call.DeviceName):
		return model.Invalidf("the device name %q cannot be a level of a topic: rename the device, without + # / or a leading $", call.DeviceName)
	case s == nil:
		return model.ErrNotListening
	}
	if err := b.call(ctx, s, call); err != nil {
		return fmt.Errorf("send a call to %s through the broker %q: %w", call.DeviceName, b.Name, err)
	}
	return nil
}

// fitsOneLevel also refuses the characters over which a broker may close the connection.
func fitsOneLevel(name string) bool {
	return !strings.HasPrefix(name, "$") && !strings.ContainsAny(name, "+#/") && !strings.ContainsFunc(name, func(r rune) bool {
		return unicode.In(r, unicode.Cc, unicode.Noncharacter_Code_Point)
	})
}

func (b *broker) call(ctx context.Context, s *session, call model.RPC) error {
	message, err := encodeCall(call)
	if err != nil {
		return err
	}
	key := replyKey{call.DeviceName, strconv.Itoa(int(call.RequestID))}
	replied := b.replies.expect(key)
	defer b.replies.forget(key)
	err = s.commands.publish(ctx, s.client, b.command.fill(key.device, key.request), message)
	if err != nil || b.reply.filter == "" {
		return err
	}
	select {
	case <-replied:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("no reply on %s: %w", b.reply.fill(key.device, key.request), ctx.Err())
	}
}

func encodeCall(call model.RPC) ([]byte, error) {
	var message bytes.Buffer
	encoder := json.NewEncoder(&message)
	encoder.SetEscapeHTML(false) // small devices' parsers often know no \u escapes
	err := encoder.Encode(struct {
		ID     int32           `json:"id"`
		Method string          `json:"method"`
		Params json.RawMessage `json:"params"`
	}{call.RequestID, call.Method, call.Params})
	return bytes.TrimSpace(message.Bytes()), err
}

// commandWindow holds the commands of one connection that await their PUBACK.
type commandWindow struct {
	freeIDs chan uint16
	// closed is closed when the connection ends.
	closed  chan struct{}
	unacked sync.Map // packet id to a channel for the reason code
}

// newCommandWindow takes the broker's Receive Maximum, or 0.
func newCommandWindow(limit uint16) *commandWindow {
	w := &commandWindow{freeIDs: make(chan uint16, maxCommandsInFlight), closed: make(chan struct{})}
	for id := range min(cmp.Or(limit, maxCommandsInFlight), maxCommandsInFlight) {
		w.freeIDs <- id + 1
	}
	return w
}

func (w *commandWindow) publish(ctx context.Context, c *client, topic string, message []byte) error {
	id, err := await(ctx, w.freeIDs, w.closed)
	if err != nil {
		return model.ErrNotListening
	}
	acked := make(chan byte, 1)
	w.unacked.Store(id, acked)
	// The write may hang for longer than ctx allows. If it fails, it ends the connection.
	go func() { _ = c.send(packets.Publish, packets.Packet{PacketID: id, TopicName: topic, Payload: message}) }()
	code, err := await(ctx, acked, w.closed)
	if err == nil && isFailure(code) {
		return fmt.Errorf("it was refused: %s", describe(code))
	}
	return err
}

func await[T any](ctx context.Context, values <-chan T, closed <-chan struct{}) (value T, err error) {
	select {
	case value = <-values:
		return value, nil
	case <-closed:
		return value, errConnectionEnded
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

func (w *commandWindow) settle(id uint16, reasonCode byte) {
	if acked, awaited := w.unacked.LoadAndDelete(id); awaited {
		acked.(chan byte) <- reasonCode
		w.freeIDs <- id
	}
}

type replyKey struct{ device, request string }

// replyKeyOf takes the request id from the topic, or else from the payload's id.
func replyKeyOf(reply *pattern, topic string, message []byte) (key replyKey) {
	key.device, _ = reply.value(topic, deviceName)
	var inTopic bool
	if key.request, inTopic = reply.value(topic, requestID); !inTopic {
		var body struct{ ID json.Number }
		_ = json.Unmarshal(message, &body) // without an id it answers nothing
		key.request = body.ID.String()
	}
	return key
}

// replies are the calls that wait for a device's reply, which may come on a later connection.
type replies struct{ awaited sync.Map }

func (r *replies) expect(key replyKey) <-chan struct{} {
	replied := make(chan struct{})
	r.awaited.Store(key, replied)
	return replied
}

func (r *replies) forget(key replyKey) { r.awaited.Delete(key) }

func (r *replies) deliver(key replyKey) {
	if replied, awaited := r.awaited.LoadAndDelete(key); awaited {
		close(replied.(chan struct{}))
	}
}
