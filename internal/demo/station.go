package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/autopaho"
	"github.com/eclipse/paho.golang/paho"
)

const (
	reportEvery    = time.Second
	reconnectAfter = time.Second
	keepAlive      = 30 // seconds

	plantTopic    = "client/device/"
	requestTopic  = "v1/devices/me/rpc/request/"
	responseTopic = "v1/devices/me/rpc/response/"
)

// station is one MQTT client, which reports for one sensor.
type station struct {
	token, profile, code string
	read                 func() any
	// obey, if set, carries out the server's calls.
	obey func(method string) (known bool)
}

type plantReport struct {
	DeviceCode string `json:"deviceCode"`
	Time       int64  `json:"ts"`
	Data       any    `json:"data"`
}

// run reports until ctx ends. The simulation stands still while there is no connection.
func (s station) run(ctx context.Context, address string) error {
	connection, err := autopaho.NewConnection(ctx, s.clientConfig(ctx, address))
	if err != nil {
		return fmt.Errorf("connect the demo's %s: %w", s.code, err)
	}
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	for ctx.Err() == nil && connection.AwaitConnection(ctx) == nil {
		s.note("report", s.report(ctx, connection))
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	<-connection.Done()
	return nil
}

func (s station) clientConfig(ctx context.Context, address string) autopaho.ClientConfig {
	config := autopaho.ClientConfig{
		ServerUrls:                    []*url.URL{{Scheme: "mqtt", Host: address}},
		ConnectUsername:               s.token,
		KeepAlive:                     keepAlive,
		CleanStartOnInitialConnection: true,
		ReconnectBackoff:              func(attempt int) time.Duration { return time.Duration(min(attempt, 1)) * reconnectAfter },
		OnConnectError:                func(err error) { s.note("connect", err) },
	}
	if s.obey == nil {
		return config
	}
	config.OnConnectionUp = func(connection *autopaho.ConnectionManager, _ *paho.Connack) {
		go func() { // the callback must not block
			_, err := connection.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: requestTopic + "+", QoS: 1}}})
			s.note("subscribe", err)
		}()
	}
	config.OnPublishReceived = append(config.OnPublishReceived, func(call paho.PublishReceived) (bool, error) {
		_, err := call.Client.Publish(ctx, s.answer(call.Packet))
		s.note("answer a call", err)
		return true, nil
	})
	return config
}

func (s station) report(ctx context.Context, connection *autopaho.ConnectionManager) error {
	payload, err := json.Marshal(plantReport{s.code, time.Now().UnixMilli(), s.read()})
	if err != nil {
		return err
	}
	_, err = connection.Publish(ctx, &paho.Publish{Topic: plantTopic + s.profile, QoS: 1, Payload: payload})
	return err
}

func (s station) answer(call *paho.Publish) *paho.Publish {
	var request struct {
		Method string `json:"method"`
	}
	done := json.Unmarshal(call.Payload, &request) == nil && s.obey(request.Method)
	return &paho.Publish{
		Topic:   responseTopic + strings.TrimPrefix(call.Topic, requestTopic),
		Payload: fmt.Appendf(nil, `{"success":%t}`, done),
	}
}

// note logs a failure that the next report or connection makes good.
func (s station) note(action string, err error) {
	if err != nil {
		slog.Debug("demo device failed to "+action, "device", s.code, "error", err)
	}
}
