package app_test

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/api/rest"
	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
)

// deviceRoute makes a request line of the HTTP device API from one such as "GET /rpc".
func deviceRoute(d *apptest.Device, line string) string {
	return strings.Replace(line, " ", " /api/v1/"+d.Token, 1)
}

// beginPoll returns once the server has the request, which is the first activity of a new device.
func (p *plant) beginPoll(d *apptest.Device, line, body string) <-chan string {
	answered, server := make(chan string, 1), *p.Server
	go func() {
		answer := server.Send(deviceRoute(d, line), body)
		answered <- fmt.Sprint(answer.Status, " ", answer.Body)
	}()
	apptest.Eventually(p.T, "the poll has begun", func() bool { return p.app.Activity.LastSeen(uuid.MustParse(d.ID)) > 0 })
	return answered
}

func TestHTTPDeviceAttributes(t *testing.T) {
	p := newPlant(t)
	pump := p.AddDevice("pump", "default")
	scopes := "POST /api/plugins/telemetry/DEVICE/" + pump.ID + "/attributes/"
	change := p.beginPoll(pump, "GET /attributes/updates", "")
	p.Expect(scopes+"SERVER_SCOPE", `{"secret":1}`, 200)
	p.Expect(scopes+"SHARED_SCOPE", `{"rpm":1500,"mode":"eco"}`, 200)
	expect(t, "the change", <-change, `200 {"mode":"eco","rpm":1500}`)

	trace := p.Expect(deviceRoute(pump, "POST /attributes"), `{"serial":"007"}`, 200).Header.Get("X-Trace-Id")
	p.AwaitStored()
	p.Trace(trace).Is("SUCCESS", "")
	for query, want := range map[string]string{
		"?shared_keys=rpm":                  `{"client":{"serial":"007"},"shared":{"mode":"eco","rpm":1500}}`,
		"?sharedKeys=rpm&sharedKeys=secret": `{"shared":{"rpm":1500}}`,
		"?clientKeys=none":                  `{}`,
	} {
		expect(t, query, p.Expect(deviceRoute(pump, "GET /attributes"+query), "", 200).Body, want)
	}
	for i := range 20 {
		written := fmt.Sprintf(`{"n":%d}`, i)
		p.Expect(deviceRoute(pump, "POST /attributes"), written, 200)
		p.Expect(deviceRoute(pump, "GET /attributes?clientKeys=n"), "", 200, written)
	}
	p.Expect(deviceRoute(pump, "POST /attributes"), `[1]`, 400, "trace id")
	p.Expect(deviceRoute(pump, "POST /telemetry"), `{}`, 200)
}

func TestHTTPDeviceCalls(t *testing.T) {
	p := newPlant(t)
	pump := p.AddDevice("pump", "default")
	call := p.beginPoll(pump, "GET /rpc?timeout=9000000000000000000", "")
	id := apptest.Call[struct{ RPCID string }](p.Server, "POST /api/rpc/twoway/"+pump.ID, `{"method":"set","params":1,"persistent":true,"timeout":90000}`).RPCID
	expect(t, "the call", <-call, `200 {"id":1,"method":"set","params":1}`)
	p.Expect(deviceRoute(pump, "POST /rpc/99"), `{}`, 200)
	p.Expect(deviceRoute(pump, "POST /rpc/1"), `{"done":true}`, 200)
	p.Expect("GET /api/rpc/persistent/"+id, "", 200, "SUCCESSFUL", `{"done":true}`)

	p.Expect(deviceRoute(pump, "POST /rpc"), `{"method":"getSessionLimits"}`, 200, "rateLimits")
	p.Expect(deviceRoute(pump, "POST /rpc"), `{"params":1}`, 400, "method is required")
	p.Expect(deviceRoute(pump, "POST /rpc/x"), `{}`, 400, "requestId")
	p.Expect(deviceRoute(pump, "POST /rpc/1"), strings.Repeat(" ", p.Limits.ReportBytes+1), 413)
	p.Expect(deviceRoute(pump, "GET /rpc?timeout=-1"), "", 400, "timeout")
}

func TestHTTPPollsEnd(t *testing.T) {
	p := newPlant(t)
	const forLong = "?timeout=600000"
	for _, route := range []string{"GET /rpc", "GET /attributes/updates"} {
		changed, deleted := p.AddDevice("changed "+route, "default"), p.AddDevice("deleted "+route, "default")
		ofChanged, ofDeleted := p.beginPoll(changed, route+forLong, ""), p.beginPoll(deleted, route+forLong, "")
		p.Expect(deviceRoute(changed, route+"?timeout=1"), "", 408)
		p.Expect("POST /api/device/credentials", fmt.Sprintf(`{"deviceId":{"id":%q},"credentialsType":"ACCESS_TOKEN","credentialsId":%q}`, changed.ID, route), 200)
		p.Expect("DELETE /api/device/"+deleted.ID, "", 200)
		expect(t, "the statuses", (<-ofChanged)[:4]+(<-ofDeleted)[:4], "401 403 ")
		p.Expect(deviceRoute(changed, route), "", 401)
	}
	polling, asking := p.beginPoll(p.AddDevice("a", "default"), "GET /rpc"+forLong, ""), p.beginPoll(p.AddDevice("b", "default"), "POST /rpc", `{"method":"getTime"}`)
	p.stop()
	expect(t, "the answers at shutdown", <-polling+<-asking, "408 408 ")
}

func TestHTTPPollOutlastsTheReadTimeout(t *testing.T) {
	p := newPlant(t)
	pump, server := p.AddDevice("pump", "default"), httptest.NewUnstartedServer(rest.New(p.app.Services))
	server.Config.ReadHeaderTimeout, server.Config.ReadTimeout = time.Minute, 50*time.Millisecond
	server.Start()
	defer server.Close()
	began := time.Now()
	(&apptest.Server{T: t, HTTP: server.Listener.Addr().String()}).Expect(deviceRoute(pump, "GET /rpc?timeout=300"), "", 408)
	if took := time.Since(began); took < 300*time.Millisecond {
		t.Errorf("the poll was cut after %v", took)
	}
}

func TestHTTPDeviceOverItsRateGets429(t *testing.T) {
	p := newPlant(t)
	pump, root := p.AddDevice("pump", "default"), auth.Internal(uuid.Nil)
	tenant := must(p.app.Entities.Tenants.Get(t.Context(), root, p.app.Entities.Directory.DeviceByToken(pump.Token).TenantID))
	profile := must(p.app.Entities.TenantProfiles.Get(t.Context(), root, tenant.ProfileID))
	profile.ProfileData.Configuration = []byte(`{"transportDeviceMsgRateLimit":"1:3600","transportDeviceTelemetryMsgRateLimit":"1:3600"}`)
	must(p.app.Entities.TenantProfiles.Save(t.Context(), root, profile))
	pump.Post(`{"n":1}`, 200)
	p.Expect(deviceRoute(pump, "GET /attributes"), "", 200)
	for _, line := range []string{"POST /telemetry", "GET /attributes", "GET /rpc", "POST /claim"} {
		answer := p.Expect(deviceRoute(pump, line), `{"n":2}`, 429, "transportDevice")
		if wait, err := time.ParseDuration(answer.Header.Get("Retry-After") + "s"); err != nil || wait < 55*time.Minute || wait > time.Hour+time.Second {
			t.Errorf("%s: Retry-After is %v, %v; want about an hour", line, wait, err)
		}
	}
	p.AwaitStored()
	pump.HasHistory("n", "1")
}

func TestHTTPDeviceProvisionsClaimsAndDownloads(t *testing.T) {
	p := newPlant(t)
	p.Expect("POST /api/deviceProfile", `{"name":"pumps","provisionType":"ALLOW_CREATE_NEW_DEVICES","provisionDeviceKey":"key",
		"profileData":{"provisionConfiguration":{"provisionDeviceSecret":"secret"}}}`, 200)
	const provision, request = "POST /api/v1/provision", `{"deviceName":"pump","provisionDeviceKey":"key","provisionDeviceSecret":%q}`
	p.Expect(provision, "[]", 400)
	p.Expect(provision, fmt.Sprintf(request, "wrong"), 200, "NOT_FOUND")
	pump := &apptest.Device{Token: apptest.Call[struct{ CredentialsValue string }](p.Server, provision, fmt.Sprintf(request, "secret")).CredentialsValue}
	p.Expect(deviceRoute(pump, "POST /claim"), "", 200)
	p.expectColumn("SELECT name FROM device JOIN claim_offer ON id = device_id", "pump")
	p.Expect(provision, fmt.Sprintf(request, "secret"), 200, "FAILURE")

	entities, listed := p.app.Entities, p.app.Entities.Directory.DeviceByToken(pump.Token)
	admin := auth.Internal(listed.TenantID)
	saved := must(entities.Devices.Get(t.Context(), admin, listed.ID))
	saved.SoftwareID = must(entities.OTAPackages.Save(t.Context(), admin, entity.OTAPackage{ProfileID: saved.ProfileID, Type: entity.Software, Title: "app", Release: "2"})).ID
	must(entities.UploadOTA(t.Context(), admin, saved.SoftwareID, entity.OTAUpload{
		Name: "app.bin", ContentType: "a/b", Content: strings.NewReader("abcdefgh"), Checksum: func() (string, string, error) { return "SHA256", "", nil },
	}))
	must(entities.Devices.Save(t.Context(), admin, saved))
	const huge = "9000000000000000000"
	for query, want := range map[string]string{"": "abcdefgh", "&size=3&chunk=2": "gh", "&size=4&chunk=2": "", "&size=0&chunk=1": "", "&size=" + huge + "&chunk=" + huge: ""} {
		answer := p.Expect(deviceRoute(pump, "GET /software?title=app&version=2"+query), "", 200)
		expect(t, query, answer.Header.Get("Content-Type")+" "+answer.Header.Get("X-Filename")+" "+answer.Body, "a/b app.bin "+want)
	}
	p.Expect(deviceRoute(pump, "GET /software?title=app&version=1"), "", 400, "version")
	p.Expect(deviceRoute(pump, "GET /software?title=app&version=2&size=x"), "", 400, "size")
	p.Expect(deviceRoute(pump, "GET /firmware?title=app&version=2"), "", 404)
}
