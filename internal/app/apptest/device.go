package apptest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/payload"
)

type entityJSON struct{ ID struct{ ID string } }

// Overheat is an alarm rule that raises above 80 and clears below 78.
var Overheat = Rule("Overheat", "temperature", 80, 78)

// Rule makes a CRITICAL rule that raises when key is above one value and clears when it is below another.
func Rule(alarmType, key string, above, below float64) string {
	condition := func(operation string, limit float64) string {
		return fmt.Sprintf(`"condition":{"spec":{"type":"SIMPLE"},"condition":[{"key":{"type":"TIME_SERIES","key":%q},"valueType":"NUMERIC",
			"predicate":{"type":"NUMERIC","operation":%q,"value":{"defaultValue":%v}}}]}`, key, operation, limit)
	}
	return fmt.Sprintf(`{"alarmType":%q,"createRules":{"CRITICAL":{"alarmDetails":"at ${%s}",%s}},"clearRule":{%s}}`,
		alarmType, key, condition("GREATER", above), condition("LESS", below))
}

// AddProfile creates a device profile with pipeline settings, if not empty, and alarm rules. It gives its id.
func (s *Server) AddProfile(name, pipeline string, rules ...string) string {
	s.T.Helper()
	id := Call[entityJSON](s, "POST /api/deviceProfile", fmt.Sprintf(`{"name":%q,"profileData":{"alarms":[%s]}}`, name, strings.Join(rules, ","))).ID.ID
	s.SetPipeline(id, cmp.Or(pipeline, "{}"))
	return id
}

// SetPipeline replaces a profile's pipeline settings.
func (s *Server) SetPipeline(profile, settings string) {
	s.T.Helper()
	s.Expect("POST /api/deviceProfile/"+profile+"/pipeline", settings, http.StatusOK)
}

// Device is a device and, once it has published, its MQTT 3.1.1 connection.
type Device struct {
	ID, Name, Token string
	server          *Server
	client          paho.Client
}

// AddDevice creates a device, with at most one additionalInfo.
func (s *Server) AddDevice(name, profile string, additionalInfo ...string) *Device {
	s.T.Helper()
	device := &Device{Name: name, Token: uuid.NewString(), server: s}
	body := fmt.Sprintf(`{"name":%q,"type":%q,"additionalInfo":%s}`, name, profile, cmp.Or(cmp.Or(additionalInfo...), "{}"))
	device.ID = Call[entityJSON](s, "POST /api/device?accessToken="+device.Token, body).ID.ID
	return device
}

// AddGateway creates a device that may report for others.
func (s *Server) AddGateway(name string) *Device {
	s.T.Helper()
	return s.AddDevice(name, "default", `{"gateway":true}`)
}

// Named finds a device that a report has registered.
func (s *Server) Named(name string) *Device {
	s.T.Helper()
	return &Device{ID: Call[entityJSON](s, "GET /api/tenant/devices?deviceName="+url.QueryEscape(name), "").ID.ID, Name: name, server: s}
}

// Connect replaces the device's connection.
func (d *Device) Connect() paho.Client {
	s := d.server
	s.T.Helper()
	if d.client != nil {
		d.client.Disconnect(0)
	}
	client := paho.NewClient(paho.NewClientOptions().AddBroker("tcp://" + s.MQTT).SetUsername(d.Token).SetAutoReconnect(false))
	d.Await(client.Connect())
	s.T.Cleanup(func() { client.Disconnect(0) })
	d.client = client
	return client
}

// Await waits for an MQTT operation that must succeed.
func (d *Device) Await(operation paho.Token) {
	d.server.T.Helper()
	if !operation.WaitTimeout(Patience) {
		d.server.T.Fatalf("%s got no answer from the server", d.Name)
	}
	d.server.check(operation.Error())
}

// Publish sends messages at QoS 1, on the one connection, and waits for all their acknowledgements.
func (d *Device) Publish(topic string, messages ...string) {
	d.server.T.Helper()
	if d.client == nil {
		d.Connect()
	}
	var sent []paho.Token
	for _, message := range messages {
		sent = append(sent, d.client.Publish(topic, 1, false, message))
	}
	for _, token := range sent {
		d.Await(token)
	}
}

// Report publishes telemetry, and gives the trace of the last message once it has been run.
func (d *Device) Report(messages ...string) Trace {
	d.server.T.Helper()
	d.Publish(payload.TopicTelemetry, messages...)
	return d.server.LastTrace(d.Name)
}

// Post sends telemetry over HTTP.
func (d *Device) Post(body string, status int, parts ...string) Answer {
	d.server.T.Helper()
	return d.server.Expect("POST /api/v1/"+d.Token+"/telemetry", body, status, parts...)
}

// Point is a stored value, as JSON.
type Point struct {
	Ts    int64
	Value json.RawMessage
}

// Query reads one key's points with further parameters, such as "&agg=AVG".
func (d *Device) Query(key, parameters string) []Point {
	d.server.T.Helper()
	path := "/api/plugins/telemetry/DEVICE/" + d.ID + "/values/timeseries?useStrictDataTypes=true&key=" + url.QueryEscape(key)
	return Call[map[string][]Point](d.server, "GET "+path+parameters, "")[key]
}

// History reads all points of a key, oldest first.
func (d *Device) History(key string) []Point {
	d.server.T.Helper()
	return d.Query(key, "&startTs=0&endTs=9000000000000&orderBy=ASC&limit=1000000")
}

// HasHistory checks a key's values, given as JSON with spaces between.
func (d *Device) HasHistory(key, want string) []Point {
	d.server.T.Helper()
	points := d.History(key)
	var values []string
	for _, point := range points {
		values = append(values, string(point.Value))
	}
	if got := strings.Join(values, " "); got != want {
		d.server.T.Fatalf("the history of %s on %s is %.300s; want %.300s", key, d.Name, got, want)
	}
	return points
}

// Latest reads a key's latest value, which is null if there is none.
func (d *Device) Latest(key string) Point {
	d.server.T.Helper()
	return d.Query(key, "")[0]
}

// AwaitLatest waits for a key's latest value, which the per-device limit may hold back.
func (d *Device) AwaitLatest(key, want string) (latest Point) {
	d.server.T.Helper()
	Eventually(d.server.T, fmt.Sprintf("%s of %s is %s", key, d.Name, want), func() bool {
		latest = d.Latest(key)
		return string(latest.Value) == want
	})
	return latest
}

// Alarm is what tests look at of an alarm.
type Alarm struct {
	ID                      struct{ ID string }
	Type, Severity, Status  string
	StartTs, EndTs, ClearTs int64
	TraceID, ClearTraceID   string
	Details                 struct{ Data string }
}

// Alarms lists the device's alarms, oldest first.
func (d *Device) Alarms() []Alarm {
	d.server.T.Helper()
	return Call[struct{ Data []Alarm }](d.server, "GET /api/alarm/DEVICE/"+d.ID+"?pageSize=100000&page=0", "").Data
}

// HasAlarms checks the statuses of the device's alarms.
func (d *Device) HasAlarms(statuses ...string) []Alarm {
	d.server.T.Helper()
	alarms := d.Alarms()
	var got []string
	for _, alarm := range alarms {
		got = append(got, alarm.Status)
	}
	if strings.Join(got, " ") != strings.Join(statuses, " ") {
		d.server.T.Fatalf("the alarms of %s are %v; want %v", d.Name, got, statuses)
	}
	return alarms
}

// Listen subscribes to the device's RPCs, on a new connection.
func (d *Device) Listen() <-chan paho.Message {
	d.server.T.Helper()
	calls := make(chan paho.Message, 10_000)
	d.Await(d.Connect().Subscribe("v1/devices/me/rpc/request/+", 1, func(_ paho.Client, call paho.Message) { calls <- call }))
	return calls
}

// At makes a report with a time, in Unix milliseconds, from members such as `"rpm":1450`.
func At(ts int64, members string, args ...any) string {
	return fmt.Sprintf(`{"ts":%d,"values":{%s}}`, ts, fmt.Sprintf(members, args...))
}
