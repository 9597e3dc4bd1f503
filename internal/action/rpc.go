package action

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/outbox"
)

// KindRPC is a call to a device. Its target is the device's id.
const KindRPC outbox.Kind = "rpc"

// RPCSender reaches connected devices. It gives model.ErrNotListening for one that it cannot reach.
type RPCSender interface {
	SendRPC(ctx context.Context, call model.RPC) error
}

// jsonSyntax works on JSON as text, which keeps its order and its numbers as
// written. Valid JSON has a "$" only inside a string, so that is where every placeholder is.
var jsonSyntax = syntax{
	maxBytes: 64 << 10,
	decode: func(spelt string) (name string, err error) {
		err = json.Unmarshal([]byte(`"`+spelt+`"`), &name)
		return name, err
	},
	encode: func(value string) (string, error) {
		quoted, err := json.Marshal(value)
		if err != nil {
			return "", err
		}
		return string(quoted[1 : len(quoted)-1]), nil
	},
}

// rpcBody is the stored body of a KindRPC command.
type rpcBody struct {
	DeviceName string          `json:"deviceName"`
	Gateway    uuid.UUID       `json:"gatewayId,omitzero"`
	Method     string          `json:"method"`
	Params     json.RawMessage `json:"params"`
}

type rpcEffect struct {
	method string
	params *template
}

func compileRPC(call *RPC) (effect, error) {
	if err := checkName("rpc.method", call.Method); err != nil {
		return nil, err
	}
	if strings.Contains(call.Method, opening) {
		return nil, model.Invalidf("rpc.method cannot hold a placeholder: put it in rpc.params")
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, call.Params); err != nil {
		return nil, model.Invalidf("rpc.params is not JSON: %v", err)
	}
	params, err := parseTemplate(compact.String(), jsonSyntax)
	if err != nil {
		return nil, model.Invalidf("rpc.params %v", err)
	}
	return rpcEffect{call.Method, params}, nil
}

func (rpcEffect) address(cause Cause) (outbox.Kind, string) { return KindRPC, cause.Device.ID.String() }

func (e rpcEffect) body(f *facts) (any, error) {
	params, err := e.params.render(f)
	body := rpcBody{DeviceName: f.Device.Name, Method: e.method, Params: json.RawMessage(params)}
	if f.Sender != f.Device.ID {
		body.Gateway = f.Sender
	}
	return body, err
}

type rpcSender struct{ devices RPCSender }

func (s rpcSender) Send(ctx context.Context, command *outbox.Command) error {
	var body rpcBody
	if err := json.Unmarshal(command.Body, &body); err != nil {
		return fmt.Errorf("read the stored call: %w", err)
	}
	return s.devices.SendRPC(ctx, model.RPC{
		DeviceID: command.DeviceID, DeviceName: body.DeviceName, Gateway: body.Gateway,
		RequestID: command.RequestID, Method: body.Method, Params: body.Params,
	})
}
