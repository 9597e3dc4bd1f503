package app_test

import (
	"context"
	"fmt"
	"regexp"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/rpc"
	"github.com/millrace/millrace/runtime"
)

// inbox is a paho client that keeps whatever it is sent, subscribed or not, and acknowledges nothing by itself.
type inbox struct {
	paho.Client
	t        testing.TB
	device   *apptest.Device
	messages chan paho.Message
}

func (p *plant) dialMQTT(device *apptest.Device, clientID string, filters ...string) *inbox {
	p.T.Helper()
	in := &inbox{t: p.T, device: device, messages: make(chan paho.Message, 100)}
	in.Client = paho.NewClient(paho.NewClientOptions().AddBroker("tcp://" + p.MQTT).SetUsername(device.Token).SetClientID(clientID).
		SetAutoReconnect(false).SetAutoAckDisabled(true).SetDefaultPublishHandler(func(_ paho.Client, m paho.Message) { in.messages <- m }))
	device.Await(in.Connect())
	p.T.Cleanup(func() { in.Disconnect(0) })
	for _, filter := range filters {
		device.Await(in.Subscribe(filter, 1, nil))
	}
	return in
}

func (in *inbox) send(topic, body string) {
	in.t.Helper()
	in.device.Await(in.Publish(topic, 1, false, body))
}

func (in *inbox) expect(topic, body string) paho.Message {
	in.t.Helper()
	apptest.Eventually(in.t, "a message comes on "+topic, func() bool { return len(in.messages) > 0 })
	got := <-in.messages
	if got.Topic() != topic || string(got.Payload()) != body {
		in.t.Fatalf("got %.200q on %s, want %.200q on %s", got.Payload(), got.Topic(), body, topic)
	}
	return got
}

func (p *plant) shareWith(device *apptest.Device, values string) {
	p.T.Helper()
	p.Expect("POST /api/plugins/telemetry/DEVICE/"+device.ID+"/attributes/SHARED_SCOPE", values, 200)
}

func (p *plant) queueCall(device *apptest.Device, method string) (status func() string) {
	p.T.Helper()
	body := fmt.Sprintf(`{"method":%q,"params":{},"persistent":true,"timeout":600000}`, method)
	id := apptest.Call[struct{ RPCID string }](p.Server, "POST /api/rpc/twoway/"+device.ID, body).RPCID
	return func() string {
		return apptest.Call[struct{ Status string }](p.Server, "GET /api/rpc/persistent/"+id, "").Status
	}
}

func TestMQTTReplyBeforeItsAcknowledgement(t *testing.T) {
	p := newPlant(t, func(p *plant) { p.CallOrder = rpc.OnAck })
	valve := p.AddDevice("valve", "default")
	var statuses []func() string
	for i := range 3 {
		statuses = append(statuses, p.queueCall(valve, fmt.Sprint("step", i+1)))
	}
	c := p.dialMQTT(valve, "", "v1/devices/me/rpc/request/+")
	for i, status := range statuses {
		call := c.expect(fmt.Sprint("v1/devices/me/rpc/request/", i+1), fmt.Sprintf(`{"method":"step%d","params":{}}`, i+1))
		c.send(strings.Replace(call.Topic(), "request", "response", 1), `{"done":true}`)
		expect(t, "the status at the reply's PUBACK", status(), "SUCCESSFUL")
		call.Ack()
	}
	c.send("v2/t", "{}")
	for _, status := range statuses {
		expect(t, "the status after the late PUBACK", status(), "SUCCESSFUL")
	}
}

func TestMQTTGatewayReturnsBeforeItsOldConnectionHasDied(t *testing.T) {
	p := newPlant(t)
	gateway, a, b := p.AddGateway("gateway"), p.AddDevice("meter-a", "default"), p.AddDevice("meter-b", "default")
	attributes := func(device *apptest.Device) string {
		return "/api/plugins/telemetry/DEVICE/" + device.ID + "/values/attributes/SERVER_SCOPE?keys=active,lastDisconnectTime"
	}
	old := p.announceMeters(gateway)
	c := p.announceMeters(gateway)
	apptest.Eventually(t, "the old connection has gone", func() bool { return !old.IsConnectionOpen() && p.app.Devices.Connections() == 1 })

	c.send("v1/gateway/telemetry", `{"meter-a":[{"kWh":7}]}`)
	a.AwaitLatest("kWh", "7")
	p.shareWith(a, `{"tariff":2}`)
	c.expect("v1/gateway/attributes", `{"device":"meter-a","data":{"tariff":2}}`).Ack()
	status := p.queueCall(a, "read")
	c.expect("v1/gateway/rpc", `{"device":"meter-a","data":{"id":1,"method":"read","params":{}}}`).Ack()
	c.send("v1/gateway/rpc", `{"device":"meter-a","id":1,"data":7}`)
	expect(t, "the call's status", status(), "SUCCESSFUL")

	p.Expect("POST /api/plugins/telemetry/DEVICE/"+b.ID+"/attributes/SERVER_SCOPE", `{"inactivityTimeout":1000}`, 200)
	for _, active := range []string{"true", "false"} {
		c.send("v1/gateway/connect", `{"device":"meter-b"}`)
		apptest.Eventually(t, "meter-b's active is "+active, func() bool {
			c.send("v1/gateway/telemetry", `{"meter-a":[{"kWh":8}]}`)
			return strings.Contains(p.Send("GET "+attributes(b), "").Body, `"value":`+active)
		})
	}
	if got := p.Expect("GET "+attributes(a), "", 200, `"value":true`).Body; strings.Contains(got, "lastDisconnectTime") {
		t.Errorf("meter-a was disconnected: %s", got)
	}
}

func (p *plant) announceMeters(gateway *apptest.Device) *inbox {
	p.T.Helper()
	c := p.dialMQTT(gateway, "edge", "v1/gateway/rpc", "v1/gateway/attributes")
	c.send("v1/gateway/connect", `{"device":"meter-a"}`)
	c.send("v1/gateway/connect", `{"device":"meter-b"}`)
	return c
}

func TestMQTTReconnectsLeaveNothingBehind(t *testing.T) {
	p := newPlant(t)
	gateway := p.AddGateway("gateway")
	// Other tests run at the same time, so this one's goroutines are told by a label, which they inherit.
	pprof.Do(t.Context(), pprof.Labels("test", t.Name()), func(context.Context) { p.restart() })
	p.announceMeters(gateway)
	before := goroutinesOf(t)
	var clients []*inbox
	for range 500 {
		clients = append(clients, p.announceMeters(gateway))
	}
	apptest.Eventually(t, "the server has closed every socket but the last", func() bool {
		return slices.IndexFunc(clients, (*inbox).IsConnectionOpen) == len(clients)-1 && p.app.Devices.Connections() == 1
	})
	apptest.Eventually(t, "their goroutines have ended", func() bool { return goroutinesOf(t) <= before+5 })
}

func goroutinesOf(t *testing.T) (count int) {
	var profile strings.Builder
	if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil {
		t.Fatal(err)
	}
	for _, group := range regexp.MustCompile(`(?m)^(\d+) @.*\n# labels: .*`+t.Name()).FindAllStringSubmatch(profile.String(), -1) {
		count += must(strconv.Atoi(group[1]))
	}
	if count == 0 {
		t.Fatal("the profile shows none of the server's goroutines")
	}
	return count
}

func TestMQTTGatewayBatchOverTheLimit(t *testing.T) {
	p := newPlant(t)
	gateway, meter := p.AddGateway("gateway"), p.AddDevice("meter", "default")
	batch := func(value, size int) string {
		text := fmt.Sprintf(`{"meter":[{"kWh":%d}]}`, value)
		return text + strings.Repeat(" ", size-len(text))
	}
	limit := p.Limits.ReportBytes
	gateway.Publish("v1/gateway/telemetry", batch(1, limit), batch(2, limit+1), batch(3, 100))
	p.LastTrace("gateway").Has(runtime.Ingress, "FAILED", fmt.Sprint(limit+1), fmt.Sprint(limit))
	p.AwaitStored()
	meter.HasHistory("kWh", "1 3")
}

func TestMQTTMistakesAreTraced(t *testing.T) {
	p := newPlant(t)
	pump := p.AddDevice("pump", "default")
	for topic, reason := range map[string]string{
		"plant/7/data": "plant/7/data", "v2/a/req/first": "v2/a/req/first", "v2/t/p": "protobuf", "v2/r/res/p/1": "protobuf", "v1/gateway/connect": "no gateway",
	} {
		pump.Publish(topic, `{"device":"A"}`)
		if trace := p.LastTrace("pump"); trace.Status != "FAILED" || !strings.Contains(strings.ToLower(trace.Rows()), reason) {
			t.Errorf("%s gives a %s trace without %q:\n%s", topic, trace.Status, reason, trace.Rows())
		}
	}
}

func TestMQTTProfileWithItsOwnTopics(t *testing.T) {
	p := newPlant(t)
	p.Expect("POST /api/deviceProfile", `{"name":"own","transportType":"MQTT","profileData":{"transportConfiguration":{"type":"MQTT",
		"deviceTelemetryTopic":"#","deviceAttributesTopic":"plant/+/state","deviceAttributesSubscribeTopic":"plant/+/settings"}}}`, 200)
	pump := p.AddDevice("pump", "own")
	c := p.dialMQTT(pump, "", "plant/7/settings")
	p.shareWith(pump, `{"mode":"eco"}`)
	c.expect("v1/devices/me/attributes", `{"mode":"eco"}`)
	pump.Await(c.Subscribe("v2/a/j", 0, nil))
	p.shareWith(pump, `{"mode":"boost"}`)
	c.expect("v2/a/j", `{"mode":"boost"}`)

	c.send("plant/7/data", `{"rpm":1450}`)
	pump.AwaitLatest("rpm", "1450")
	c.send("v2/a/req/1", `{"sharedKeys":"mode"}`)
	c.expect("v2/a/res/1", `{"shared":{"mode":"boost"}}`)
}

func TestMQTTProvisionsADevice(t *testing.T) {
	p := newPlant(t)
	p.Expect("POST /api/deviceProfile", `{"name":"pump","provisionType":"ALLOW_CREATE_NEW_DEVICES","provisionDeviceKey":"key",
		"profileData":{"provisionConfiguration":{"type":"ALLOW_CREATE_NEW_DEVICES","provisionDeviceSecret":"secret"}}}`, 200)
	pump := p.AddDevice("installer", "default")
	pump.Token = "provision"
	c := p.dialMQTT(pump, "")
	c.send("/provision/request", `{"deviceName":"pump-1","provisionDeviceKey":"key","provisionDeviceSecret":"secret","credentialsType":"ACCESS_TOKEN","token":"its-own"}`)
	c.expect("/provision/response", `{"credentialsValue":"its-own","credentialsType":"ACCESS_TOKEN","status":"SUCCESS"}`)
	pump.Name, pump.Token = "pump-1", "its-own"
	pump.Report(`{"rpm":1}`).Is("SUCCESS", "")
}
