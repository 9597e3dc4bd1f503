package app_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/attribute"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/stages"
)

func (p *plant) senderOf(d *apptest.Device) *ingress.Sender {
	return p.app.Ingress.Sender(uuid.MustParse(d.ID))
}

// submit journals messages back to back, and gives the trace id of each.
func (p *plant) submit(d *apptest.Device, topic string, messages ...string) (traces []string) {
	p.T.Helper()
	var receipt ingress.Receipt
	for _, message := range messages {
		receipt = must(p.senderOf(d).Submit(p.T.Context(), topic, message))
		traces = append(traces, receipt.Trace.String())
	}
	expect(p.T, "the commit's error", receipt.Commit.Err(), nil)
	return traces
}

func (p *plant) upload(d *apptest.Device, topic, message string) apptest.Trace {
	p.T.Helper()
	id := p.submit(d, topic, message)[0]
	p.AwaitTraced()
	return p.Trace(id)
}

func (p *plant) replayTrace(id string) {
	p.T.Helper()
	p.Expect("POST /workflow/trace/"+id+"/replay", "", 200)
}

func (p *plant) hasClientAttributes(d *apptest.Device, want string) []model.Datum {
	p.T.Helper()
	stored := must(p.app.Attributes.Read(p.T.Context(), uuid.MustParse(d.ID), model.ClientScope))
	var texts []string
	for _, datum := range stored {
		texts = append(texts, datum.Key+"="+string(must(datum.Value.MarshalJSON())))
	}
	expect(p.T, "the client attributes of "+d.Name, strings.Join(texts, " "), want)
	return stored
}

// saveMQTTProfile creates or replaces the profile "meters".
func (p *plant) saveMQTTProfile(members string, status int, parts ...string) {
	p.T.Helper()
	id := "null"
	if found := p.column("SELECT id FROM device_profile WHERE name = 'meters'"); len(found) > 0 {
		id = `{"entityType":"DEVICE_PROFILE","id":"` + found[0] + `"}`
	}
	p.Expect("POST /api/deviceProfile",
		`{"id":`+id+`,"name":"meters","transportType":"MQTT","profileData":{"transportConfiguration":{"type":"MQTT",`+members+`}}}`, status, parts...)
}

func TestAttributesAreReportsButNoReadings(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("ovens", `{"limitMs":60000,"limitAlarms":true}`, apptest.Overheat)
	oven := p.AddDevice("oven", "ovens")
	for i, topic := range []string{payload.TopicAttributes, payload.TopicHTTPAttributes, "v2/a", "v2/a/j"} {
		p.upload(oven, topic, fmt.Sprintf(`{"temperature":9%d}`, i)).Is("SUCCESS", "").Has(runtime.WriteLatest, "SUCCESS")
		p.hasClientAttributes(oven, fmt.Sprintf("temperature=9%d", i))
	}
	oven.HasHistory("temperature", "")
	oven.HasAlarms()
	expect(t, "the latest value", string(oven.Latest("temperature").Value), "null")
	p.upload(oven, "v2/a", `[{"a":1}]`).Has(runtime.ParsePayload, "FAILED", "expected an object")

	p.upload(oven, "v2/t", `{"temperature":85}`).Has(runtime.WriteLatest, "SUCCESS")
	p.upload(oven, "v2/t/j", `{"temperature":86}`)
	oven.HasHistory("temperature", "85 86")
	oven.HasAlarms("ACTIVE_UNACK")
}

func TestABadAttributeCostsOnlyItself(t *testing.T) {
	p := newPlant(t, func(p *plant) { p.Limits.KeysPerDevice = 4 })
	p.AddProfile("mixers", `{"keys":{"temp":{"type":"number"},"build":{"type":"string"}}}`)
	mixer := p.AddDevice("mixer", "mixers")
	p.upload(mixer, "v2/a", `{"lot":"000731","firmware":"3.10","temp":"21.5","gone":null,"a\u0000":1}`).Is("SUCCESS", "").
		Has(runtime.ParsePayload, "SUCCESS", `"gone"`).Has(runtime.ValidateReport, "SUCCESS", `"temp" converted`).Has(runtime.WriteLatest, "SUCCESS", "NUL")
	p.upload(mixer, "v2/a", `{"temp":"hot","build":"3.1","fifth":5,"lot":"8a"}`).Is("SUCCESS", "").
		Has(runtime.ValidateReport, "SUCCESS", `"temp" not stored`).Has(runtime.WriteLatest, "SUCCESS", `"fifth" not stored`)
	p.upload(mixer, "v2/a", `{"fifth":5}`).Has(runtime.WriteLatest, "FAILED", "no_valid_attribute")
	p.hasClientAttributes(mixer, `build="3.1" firmware="3.10" lot="8a" temp=21.5`)
}

func TestOwedAndReplayedAttributesKeepTheirOrder(t *testing.T) {
	p := newPlant(t)
	profile := p.AddProfile("pumps", "")
	pump := p.AddDevice("pump", "pumps")
	p.Switch(runtime.WriteLatest, "disable")
	traces := p.submit(pump, "v2/a", `{"mode":1,"gain":"2.50"}`, `{"mode":2}`, `{"mode":3}`)
	p.AwaitTraced()
	p.hasClientAttributes(pump, "")
	p.restart()
	p.Switch(runtime.WriteLatest, "enable")
	p.AwaitStored()
	before := p.hasClientAttributes(pump, `gain="2.50" mode=3`)

	p.Expect("POST /workflow/archive/run", "", 200, `"reports":3`)
	p.SetPipeline(profile, `{"keys":{"gain":{"type":"number"}}}`)
	p.replayTrace(traces[1])
	p.replayTrace(traces[0])
	p.upload(pump, "v2/a", `{"mode":3}`).Is("SUCCESS", "")
	expect(t, "the repeated value", p.hasClientAttributes(pump, "gain=2.5 mode=3")[1], before[1])
}

func TestACatchUpThatSplitsAMillisecondEndsOnItsLastAttribute(t *testing.T) {
	p := newPlant(t)
	pump, arrived := p.AddDevice("pump", "default"), time.Now().Truncate(time.Millisecond).UnixNano()
	stage := &stages.WriteLatest{Attributes: p.app.Attributes, Activity: p.app.Activity}
	// The second round is that after a crash, which gives n5 again all since its last checkpoint.
	for range 2 {
		for mode := range int64(3) {
			batch := &stages.Batch{Again: true, Reports: []*report.Report{{
				Raw: report.Raw{Trace: report.TraceID{Arrived: arrived + mode}}, Device: p.app.Entities.Directory.Device(uuid.MustParse(pump.ID)),
				Attributes: []model.Reading{{Key: "mode", Value: model.Int(mode)}},
			}}}
			must(0, stage.Run(t.Context(), batch))
			must(0, p.stores.DB.Write(t.Context(), db.Together(batch.Changes)))
		}
		p.hasClientAttributes(pump, "mode=2")
	}
}

func TestAttributesWaitOutAnOutage(t *testing.T) {
	p := newPlant(t)
	pump := p.AddDevice("pump", "default")
	p.latestFault.Store(new(func() error { return errors.New("down") }))
	p.upload(pump, "v2/t", `{"rpm":1}`).Has(runtime.WriteLatest, "DEFERRED")
	p.submit(pump, "v2/a", `{"mode":1}`, `{"mode":2}`)
	p.AwaitTraced()
	p.latestFault.Store(nil)
	p.AwaitStored()
	p.hasClientAttributes(pump, "mode=2")
}

func TestAnUploadThatIsOvertakenChangesNothing(t *testing.T) {
	p := newPlant(t)
	pump, fan := p.AddDevice("pump", "default"), p.AddDevice("fan", "default")
	for device, overtake := range map[*apptest.Device]func() string{
		pump: func() string { p.upload(pump, "v2/a", `{"mode":2}`); return "mode=2" },
		fan:  func() string { p.Expect("DELETE /api/device/"+fan.ID, "", 200); return "" },
	} {
		change, _, err := p.app.Attributes.Prepare(t.Context(), attribute.Upload{
			Device: uuid.MustParse(device.ID), Values: []model.Datum{{Key: "mode", Ts: recently(), Value: model.Int(1)}}, Replayed: device == pump,
		})
		want := overtake()
		expect(t, "the error", errors.Join(err, p.stores.DB.WriteBehind(t.Context(), change)), nil)
		p.hasClientAttributes(device, want)
	}
}

func TestADeviceReadsItsOwnAttributes(t *testing.T) {
	p := newPlant(t)
	pump := p.AddDevice("pump", "default")
	for i := range 5 {
		must(p.senderOf(pump).Submit(t.Context(), payload.TopicHTTPAttributes, fmt.Sprintf(`{"mode":%d}`, i)))
		p.senderOf(pump).AwaitAttributes(t.Context())
		p.hasClientAttributes(pump, fmt.Sprintf("mode=%d", i))
	}
	p.Switch(runtime.WriteLatest, "disable")
	p.submit(pump, "v2/a", `{"mode":9}`)
	p.senderOf(pump).AwaitAttributes(t.Context())
	p.hasClientAttributes(pump, "mode=4")
}

func TestEachDeviceBehindAGatewayFaresAlone(t *testing.T) {
	p := newPlant(t)
	gateway, pump := p.AddGateway("gateway"), p.AddDevice("pump", "default")
	p.submit(gateway, "v1/gateway/attributes", `{"A":{"model":"x"},"B":{"model":},"C":[{"model":"y"}],"pump":{"model":"z"}}`)
	p.LastTrace("B").Is("FAILED", "stopped_at_parse")
	p.LastTrace("C").Is("FAILED", "stopped_at_parse")
	p.hasClientAttributes(p.Named("A"), `model="x"`)
	p.hasClientAttributes(pump, `model="z"`)

	p.submit(gateway, "v1/gateway/telemetry", fmt.Sprintf(`{"A":[{"v":1,}],"pump":[{"ts":%d,"values":{"v":2},"metadata":{}}],"C":[{"v`, recently()))
	p.LastTrace("gateway").Has(runtime.ParsePayload, "FAILED", "bad_payload")
	p.submit(gateway, "v1/gateway/telemetry", fmt.Sprintf(`{"pump":[{"ts":%d,"values":{"v":3},"metadata":{}}],"C":[{"v`, recently()))
	p.LastTrace("gateway").Has(runtime.ParsePayload, "FAILED", "cut short")
	pump.HasHistory("v", "3")
	pump.HasHistory("metadata", "")

	for _, topic := range []string{"v1/gateway/telemetry", "v1/gateway/attributes"} {
		for _, name := range []string{"pump", "A"} {
			p.upload(pump, topic, `{"`+name+`":{"v":9}}`).Has(runtime.ValidateReport, "FAILED", `"pump" is not a gateway`, topic)
		}
	}
}

func TestAProfilesOwnTopicsHoldAsOnArrival(t *testing.T) {
	p := newPlant(t)
	p.saveMQTTProfile(`"deviceTelemetryTopic":"m/+/data","deviceAttributesTopic":"m/info/#"`, 200)
	meter, other := p.AddDevice("meter", "meters"), p.AddDevice("other", "default")
	p.upload(other, "m/1/data", `{"v":0}`).Has(runtime.ParsePayload, "FAILED", "unknown_topic")
	unknown := p.upload(meter, "m/later", `{"v":1}`).Has(runtime.ParsePayload, "FAILED", "unknown_topic")

	p.Switch(runtime.ParsePayload, "disable")
	p.submit(meter, "m/1/data", `{"v":2}`)
	p.submit(meter, "m/info/data", `{"model":"x"}`)
	p.AwaitTraced()
	p.saveMQTTProfile(`"deviceTelemetryTopic":"#","deviceAttributesTopic":"m/1/data"`, 200)
	p.restart()
	p.Switch(runtime.ParsePayload, "enable")
	p.AwaitStored()
	p.replayTrace(unknown.TraceID)
	p.upload(meter, payload.TopicTelemetry, `{"v":3}`)
	p.upload(meter, payload.TopicAttributes, `{"slots":4}`)
	meter.HasHistory("v", "1 2 3")
	p.hasClientAttributes(meter, `model="x" slots=4`)

}

func TestBadTopicFiltersAreRefusedByName(t *testing.T) {
	p := newPlant(t)
	for members, field := range map[string]string{
		`"deviceTelemetryTopic":"a/#/b"`:                                      "deviceTelemetryTopic is malformed",
		`"deviceAttributesTopic":7`:                                           "deviceAttributesTopic cannot be",
		`"deviceAttributesSubscribeTopic":"a+"`:                               "deviceAttributesSubscribeTopic",
		`"deviceTelemetryTopic":"a","deviceAttributesTopic":"a"`:              "deviceTelemetryTopic is the same",
		`"transportPayloadTypeConfiguration":{"transportPayloadType":"CBOR"}`: "transportPayloadTypeConfiguration.transportPayloadType",
	} {
		p.saveMQTTProfile(members, 400, "profileData.transportConfiguration."+field)
	}
}

func TestProtobufAndRefusalsAreTraced(t *testing.T) {
	p := newPlant(t)
	p.saveMQTTProfile(`"transportPayloadTypeConfiguration":{"transportPayloadType":"PROTOBUF"}`, 200)
	meter, pump := p.AddDevice("meter", "meters", `{"gateway":true}`), p.AddDevice("pump", "default")
	for _, topic := range []string{payload.TopicTelemetry, "v2/a", "v1/gateway/telemetry"} {
		p.upload(meter, topic, "\x08\x96\x01").Has(runtime.ParsePayload, "FAILED", "protobuf_not_supported", `"meters"`)
	}
	p.upload(meter, "v2/t/j", `{"v":1}`).Is("SUCCESS", "")
	p.upload(pump, "v2/t/p", "\x08\x96\x01").Has(runtime.ParsePayload, "FAILED", "protobuf_not_supported", "v2/t/p")

	refusal := must(p.senderOf(pump).Refuse(t.Context(), "v1/devices/me/claim", "[7]", "bad_request: expected an object"))
	expect(t, "the commit's error", refusal.Commit.Err(), nil)
	p.LastTrace("pump").Has(runtime.Ingress, "FAILED", "bad_request")
	p.Expect("GET /workflow/trace/"+refusal.Trace.String(), "", 200, `"payload":"[7]"`)
}

func TestSendersFollowTheTenantsRateLimits(t *testing.T) {
	p, system := newPlant(t), auth.Internal(uuid.Nil)
	pump := p.AddDevice("pump", "default")
	configure := func(configuration string) {
		profile := must(p.app.Entities.TenantProfiles.Default(t.Context(), system))
		profile.ProfileData.Configuration = []byte(configuration)
		must(p.app.Entities.TenantProfiles.Save(t.Context(), system, profile))
	}
	configure(`{"transportDeviceTelemetryDataPointsRateLimit":"2:3600"}`)
	p.submit(pump, "v2/t", `{"v":1,"w":1}`)
	_, err := p.senderOf(pump).Impatient().Submit(t.Context(), payload.TopicHTTP, `{"v":2}`)
	_, limited := errors.AsType[*ingress.LimitError](err)
	expect(t, "the message is over the limit", limited, true)

	configure(`{"transportDeviceTelemetryMsgRateLimit":"1:1"}`)
	pump.Report(`{"v":3}`, `{"v":4}`)
	pump.HasHistory("v", "1 3 4")
	p.Expect("GET /metrics", "", 200, `outcome="refused"} 1`)
}
