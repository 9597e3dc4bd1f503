package device_test

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/device"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/ota"
)

func TestAttributeRequests(t *testing.T) {
	s := newSite(t)
	id, pump := s.add("pump", "{}").ID, s.connect("pump")
	s.put(id, model.ClientScope, `{"a":1,"b":2.0}`)
	s.put(id, model.SharedScope, `{"c":"007","d":{"e":[null]}}`)
	s.put(id, model.ServerScope, `{"secret":1}`)
	for request, want := range map[string]string{
		`{}`:                    `{"client":{"a":1,"b":2.0},"shared":{"c":"007","d":{"e":[null]}}}`,
		`{"sharedKeys":"c,a,"}`: `{"shared":{"c":"007"}}`,
		"{\"clientKeys\":\"a\",\"sharedKeys\":\"\"}\x00":                             `{"client":{"a":1}}`,
		`{"clientKeys":"secret","sharedKeys":"secret,\u0000","serverKeys":"secret"}`: `{}`,
	} {
		s.equal(must(pump.RequestAttributes(t.Context(), []byte(request))), want)
	}
	for request, want := range map[string]string{``: "JSON object", `[]`: "JSON object", `{"sharedKeys":["c"]}`: "haredKeys", `{"a"`: "cannot be read"} {
		_, err := pump.RequestAttributes(t.Context(), []byte(request))
		s.invalid(err, want)
	}
}

func TestSharedAttributesArePushedWhileWatched(t *testing.T) {
	s := newSite(t)
	id, pump := s.add("pump", "{}").ID, s.connect("pump")
	s.put(id, model.SharedScope, `{"early":1}`)
	pump.WatchAttributes(true)
	pump.WatchAttributes(true)
	s.put(id, model.ServerScope, `{"secret":1}`)
	s.put(id, model.ClientScope, `{"own":1}`)
	s.put(id, model.SharedScope, `{"rpm":1500,"on":true}`)
	s.unshare(id, "rpm")
	pump.WatchAttributes(false)
	s.put(id, model.SharedScope, `{"late":1}`)
	pump.gets(`push false {"on":true,"rpm":1500}`, `push false {"deleted":["rpm"]}`)
}

func TestTheNewestListenerGetsTheCalls(t *testing.T) {
	s := newSite(t)
	id := s.add("pump", "{}").ID
	older, newer, deaf := s.connect("pump"), s.connect("pump"), s.connect("pump")
	older.ListenForCalls(true)
	newer.ListenForCalls(true)
	outcome := s.call(id, "set")
	newer.gets(`call {"method":"set","params":{"to":"<1>"}}`)
	must(0, deaf.Reply(t.Context(), 1, []byte(`{"ok":true}`)))
	s.equal(<-outcome, `{"ok":true} <nil>`)

	newer.Close()
	must(0, s.command(id))
	older.gets(`call {"method":"stop","params":null}`)
	older.ListenForCalls(false)
	s.equal(s.command(id), model.ErrNotListening)
	older.Close()
	deaf.Close()
	s.eventually("the last closing is recorded", func() bool { return s.hasServerAttribute(id, "lastDisconnectTime") })
}

func TestSessionLimitsAreTheTenants(t *testing.T) {
	s := newSite(t)
	s.add("pump", "{}")
	s.add("hub", `{"gateway":true}`)
	s.setLimits(`{"transportDeviceMsgRateLimit":"1:5,11:60","transportGatewayTelemetryMsgRateLimit":"100:1","transportGatewayDeviceTelemetryDataPointsRateLimit":"9:1"}`)
	for token, want := range map[string]string{
		"pump": `{"messages":"2:10,11:60","telemetryMessages":null,"telemetryDataPoints":null}}`,
		"hub": `{"messages":null,"telemetryMessages":null,"telemetryDataPoints":"9:1"},` +
			`"gatewayRateLimits":{"messages":null,"telemetryMessages":"100:1","telemetryDataPoints":null}}`,
	} {
		var got []byte
		must(0, s.connect(token).Ask(t.Context(), 1, []byte(`{"method":"getSessionLimits"}`), func(reply []byte) { got = reply }))
		s.equal(got, `{"maxPayloadSize":65536,"maxInflightMessages":100,"rateLimits":`+want)
	}
	s.invalid(s.connect("pump").Ask(t.Context(), 2, []byte(`{"params":1}`), nil), "method is required")
}

// equip gives a device new firmware: a file, or else a URL.
func (s *site) equip(d *entity.Device, content string) {
	ctx, firmware := s.t.Context(), entity.OTAPackage{ProfileID: d.ProfileID, Type: entity.Firmware, Title: "fw", Release: uuid.NewString()}
	if content == "" {
		firmware.URL = new("https://example.com/fw")
	}
	d.FirmwareID = must(s.Entities.OTAPackages.Save(ctx, s.admin, firmware)).ID
	if content != "" {
		must(s.Entities.UploadOTA(ctx, s.admin, d.FirmwareID, entity.OTAUpload{
			Name: "fw.bin", ContentType: "a/b", Content: strings.NewReader(content), Checksum: func() (string, string, error) { return "SHA256", "", nil },
		}))
	}
	*d = s.save(*d)
}

func TestChunks(t *testing.T) {
	s := newSite(t)
	saved, pump := s.add("pump", "{}"), s.connect("pump")
	chunk := func(kind ota.Kind, id, number int32, size string) string {
		data, err := pump.Chunk(t.Context(), kind, id, number, []byte(size))
		if refusal, refused := errors.AsType[*device.ChunkError](err); refused {
			return refusal.Code
		}
		return string(must(data, err))
	}
	s.equal(chunk(ota.Firmware, 1, 0, "4"), "NOT_FOUND")
	s.equip(&saved, "abcdefgh")
	s.equal(chunk(ota.Firmware, 1, 0, "4"), "abcd")
	large := strings.Repeat("0123456789", 20_000)
	s.equip(&saved, large)
	s.equal(chunk(ota.Firmware, 1, 1, ""), "efgh")
	s.equal(chunk(ota.Firmware, 1, 2, "4"), "")
	s.equal(chunk(ota.Firmware, 1, 1<<31-1, "65536"), "")
	s.equal(chunk(ota.Firmware, 2, 0, ""), large)
	s.equal(chunk(ota.Firmware, 2, 1, "0"), "")
	s.equal(chunk(ota.Firmware, 2, 3, "65536"), large[3*65536:])
	s.equal(chunk(ota.Firmware, 2, 0, "65537"), "PAYLOAD_TOO_LARGE")
	s.equal(chunk(ota.Software, 2, 0, "4"), "NOT_FOUND")
	s.equip(&saved, "")
	s.equal(chunk(ota.Firmware, 3, 0, "4"), "FAILURE")
	_, err := pump.Chunk(t.Context(), ota.Firmware, 1, 0, []byte("-4"))
	s.invalid(err, "size")
}

func TestWholeFilesTakeTurns(t *testing.T) {
	s := newSite(t)
	saved := s.add("pump", "{}")
	s.equip(&saved, strings.Repeat("x", 8<<20))
	fetch := func(ctx context.Context, c *client) error {
		_, err := c.Chunk(ctx, ota.Firmware, 1, 0, nil)
		return err
	}
	var last *client
	for range 16 {
		last = s.connect("pump")
		must(0, fetch(t.Context(), last))
	}
	impatient, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	next := s.connect("pump")
	if err := fetch(impatient, next); err == nil {
		t.Error("a 17th file of 8 MiB did not wait")
	}
	last.Ping()
	must(0, fetch(t.Context(), next))
}

func FuzzBodies(f *testing.F) {
	for _, seed := range []string{
		`{"clientKeys":"a,","sharedKeys":"\u0000"}`, `{"method":"getSessionLimits"}`, `{"method":"m","params":[1]}`, `{"device":"A","type":"meter"}`, `4096`,
		`{"device":7,"id":"1","data":null}`, `{"A":{"secretKey":"s","durationMs":1},"B":3}`, `{"id":1,"device":"A","client":true,"keys":["x",null],"key":""}`,
	} {
		f.Add([]byte(seed))
	}
	s := newSite(f)
	saved := s.add("hub", `{"gateway":true}`)
	s.equip(&saved, "abcdefgh")
	hub := s.connect("hub")
	f.Fuzz(func(t *testing.T, body []byte) {
		ctx := t.Context()
		_, own := hub.RequestAttributes(ctx, body)
		_, relayed := hub.GatewayRequestAttributes(ctx, body)
		_, chunk := hub.Chunk(ctx, ota.Firmware, 1, int32(len(body)), body)
		for i, err := range []error{
			own, relayed, chunk, hub.Ask(ctx, 1, body, func([]byte) {}), hub.Reply(ctx, 1, body), hub.Claim(ctx, body),
			hub.GatewayConnect(ctx, body), hub.GatewayReply(ctx, body), hub.GatewayClaim(ctx, body), hub.GatewayDisconnect(ctx, body),
		} {
			if _, refused := errors.AsType[*device.ChunkError](err); err != nil && !refused && !errors.Is(err, model.ErrInvalid) {
				t.Errorf("method %d takes a body for a transient failure: %v", i, err)
			}
		}
	})
}

// Firmware in C often sends a string's terminator along.
func TestBodiesMayEndInNUL(t *testing.T) {
	s := newSite(t)
	id, pump := s.add("pump", "{}").ID, s.connect("pump")
	must(0, pump.Claim(t.Context(), []byte(`{"secretKey":"s"}`+"\x00")))
	s.equal(s.column("SELECT device_id FROM claim_offer"), id)
	s.equal(must(s.devices.Provision(t.Context(), netip.Addr{}, []byte(`{"provisionDeviceKey":"k","provisionDeviceSecret":"s"}`+"\x00"))),
		`{"errorMsg":"Provision data was not found!","status":"NOT_FOUND"}`)

	pump.ListenForCalls(true)
	outcome := s.call(id, "set")
	pump.gets(`call {"method":"set","params":{"to":"<1>"}}`)
	must(0, pump.Reply(t.Context(), 1, []byte(`{"ok":1}`+"\x00")))
	s.equal(<-outcome, `{"ok":1} <nil>`)
}
