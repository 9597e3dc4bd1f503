package mqtt

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/millrace/millrace/internal/model"
)

type rpcRequest struct {
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
}

type relayedRequest struct {
	ID int32 `json:"id"`
	rpcRequest
}

type gatewayRequest struct {
	Device string         `json:"device"`
	Data   relayedRequest `json:"data"`
}

func requestOf(call model.RPC) rpcRequest {
	if len(call.Params) == 0 {
		return rpcRequest{Method: call.Method}
	}
	return rpcRequest{call.Method, call.Params}
}

// Call implements device.Connection.
func (c *connection) Call(ctx context.Context, call model.RPC) error {
	return c.sendCall(ctx, filterRPCRequests, topicRPCRequest+strconv.Itoa(int(call.RequestID)), requestOf(call))
}

// Relay implements device.Connection.
func (c *connection) Relay(ctx context.Context, call model.RPC) error {
	request := gatewayRequest{call.DeviceName, relayedRequest{call.RequestID, requestOf(call)}}
	return c.sendCall(ctx, topicGatewayRPC, topicGatewayRPC, request)
}

func (c *connection) sendCall(ctx context.Context, filter, topic string, request any) error {
	subscription := c.subscriptions.to(filter)
	if !subscription.held || !c.downlink.open.Load() || c.replaced.Load() || c.ctx.Err() != nil {
		return model.ErrNotListening
	}
	if err := c.publish(ctx, topic, request, subscription.qos); err != nil {
		return fmt.Errorf("send a call to %s over MQTT: %w", c.device.Name, err)
	}
	return nil
}

// sessionLimits answers getSessionLimits, without which ThingsBoard's gateway sends no data.
type sessionLimits struct {
	MaxPayloadSize      int         `json:"maxPayloadSize"`
	MaxInflightMessages int         `json:"maxInflightMessages"`
	RateLimits          rateLimits  `json:"rateLimits"`
	GatewayRateLimits   *rateLimits `json:"gatewayRateLimits,omitempty"`
}

// rateLimits has null for no limit.
type rateLimits struct {
	Messages            *string `json:"messages"`
	TelemetryMessages   *string `json:"telemetryMessages"`
	TelemetryDataPoints *string `json:"telemetryDataPoints"`
}

func asksForSessionLimits(topic string, payload []byte) (requestID int64, ok bool) {
	id, ok := requestIDOf(topic, topicRPCRequest)
	if !ok {
		return 0, false
	}
	var request rpcRequest
	requestID, err := strconv.ParseInt(id, 10, 32)
	return requestID, err == nil && json.Unmarshal(payload, &request) == nil && request.Method == "getSessionLimits"
}

// sendSessionLimits answers with or without a subscription, as ThingsBoard does.
func (c *connection) sendSessionLimits(requestID int64) error {
	limits := sessionLimits{MaxPayloadSize: c.server.config.MaxReportBytes, MaxInflightMessages: maxUnacked}
	if c.device.Gateway {
		limits.GatewayRateLimits = &rateLimits{}
	}
	packet, err := c.encodePublish(topicRPCResponse+strconv.FormatInt(requestID, 10), limits, 0)
	if err != nil {
		return fmt.Errorf("answer getSessionLimits: %w", err)
	}
	return c.out.reply(c.ctx, packet)
}
