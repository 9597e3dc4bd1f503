package device

import (
	"context"
	"encoding/json"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

type callJSON struct {
	ID     *int32          `json:"id,omitempty"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
}

// relayed is the gateway form of what is sent to a device.
type relayed struct {
	Device string `json:"device"`
	Data   any    `json:"data"`
}

// CallBody gives {"method","params"}, or the gateway form if call.Gateway is set.
func CallBody(call model.RPC) []byte {
	body := numbered(call)
	if call.Gateway != uuid.Nil {
		return encode(relayed{call.DeviceName, body})
	}
	body.ID = nil // it is in the topic
	return encode(body)
}

func numbered(call model.RPC) callJSON {
	if len(call.Params) == 0 {
		call.Params = nil
	}
	return callJSON{&call.RequestID, call.Method, call.Params}
}

// ListenForCalls starts or ends the calls to the device. Each start makes this the newest listener.
func (s *Session) ListenForCalls(on bool) {
	if on {
		s.calls.replace(s.service.platform.Calls.Listen(s.device.ID, s.peer))
	} else {
		s.calls.replace(nil)
	}
}

// Reply takes the device's answer to a call.
func (s *Session) Reply(ctx context.Context, requestID int32, reply []byte) error {
	if err := s.begin(ctx); err != nil {
		return err
	}
	return s.service.platform.Calls.Reply(ctx, s.device.ID, requestID, trim(reply))
}

// Ask takes a call of the device's own. Unless it fails, answer is called once, and must
// not block. getSessionLimits is answered before Ask returns, whatever the rate limits.
func (s *Session) Ask(ctx context.Context, requestID int32, request []byte, answer func(reply []byte)) error {
	const example = `{"method":"getTime","params":{}}`
	var call struct {
		Method string
		Params json.RawMessage
	}
	switch err := decode(request, &call, example); {
	case err != nil:
		return err
	case call.Method == "":
		return model.Invalidf("method is required: send an object such as %s", example)
	case call.Method == "getSessionLimits":
		s.Ping()
		answer(encode(s.limits()))
		return nil
	}
	if err := s.begin(ctx); err != nil {
		return err
	}
	return s.service.platform.Calls.Ask(ctx, s.Device(), requestID, call.Method, call.Params, func(reply json.RawMessage) { answer(reply) })
}
