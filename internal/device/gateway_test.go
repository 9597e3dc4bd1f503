package device_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

func stop(name string) string {
	return fmt.Sprintf(`call {"device":%q,"data":{"id":9,"method":"stop","params":null}}`, name)
}

// addGateway connects a new one, whose token is its name.
func (s *site) addGateway(name string) *client {
	s.add(name, `{"gateway":true}`)
	return s.connect(name)
}

func TestConnectRegistersADevice(t *testing.T) {
	s := newSite(t)
	hub := s.addGateway("hub")
	must(0, hub.announce(`{"device":"meter-a","type":"meter"}`))
	must(0, hub.announce(`{"device":"meter-a","type":"other"}`))
	must(0, hub.announce(`{"device":17}`))
	must(0, hub.announce(`{"device":"hub"}`))
	s.equal(s.column("SELECT name || ':' || type FROM device ORDER BY name"), "17:default hub:default meter-a:meter")
	s.equal(s.column("SELECT name FROM device JOIN relation r ON to_id = id WHERE from_id = ? AND r.type = 'Created' ORDER BY name", hub.Device().ID), "17 meter-a")
	meter := s.named("meter-a")
	s.equal(meter.LastGateway, hub.Device().ID)
	s.eventually("it is connected", func() bool { return s.hasServerAttribute(meter.ID, "lastConnectTime") })

	must(0, hub.GatewayDisconnect(t.Context(), []byte(`{"device":"nobody"}`)))
	must(0, hub.GatewayDisconnect(t.Context(), []byte(`{"device":"meter-a"}`)))
	s.equal(s.command(meter.ID), model.ErrNotListening)
	s.eventually("it is disconnected", func() bool { return s.hasServerAttribute(meter.ID, "lastDisconnectTime") })
}

func TestConnectIsRefused(t *testing.T) {
	s := newSite(t)
	s.add("pump", "{}")
	hub := s.addGateway("hub")
	must(s.Entities.Profiles.Save(t.Context(), s.admin, entity.Profile{Name: "closed", Pipeline: model.PipelineSettings{NoRegistration: true}}))
	s.setLimits(`{"maxDevices":2}`)
	for body, want := range map[string]string{
		`{}`: "device is blank", `{"device":{}}`: "wrong type", `{"device":"<b>"}`: "markup", `{"device":"a","type":"<b>"}`: "type holds markup",
		`{"device":"a","type":"closed"}`: "registration off", `{"device":"a"}`: "maxDevices",
	} {
		s.invalid(hub.announce(body), want)
	}
	s.invalid(s.connect("pump").announce(`{"device":"hub"}`), "no gateway")
	s.equal(s.column("SELECT name FROM device ORDER BY name"), "hub pump")
}

func TestAReportConnectsItsDevicesUnderTheNamesUsed(t *testing.T) {
	s := newSite(t)
	kiln, hub := s.add("kiln", `{"aliases":["K7"]}`), s.addGateway("hub")
	hub.relay(`{"K7":[{"t":1}],"new":[{"t":1}]}`)
	must(0, s.Entities.Register(t.Context(), []entity.Registration{{TenantID: kiln.TenantID, Name: "new", Gateway: hub.Device().ID}}))
	must(0, s.command(s.named("new").ID))
	s.put(kiln.ID, model.SharedScope, `{"x":1}`)
	s.put(kiln.ID, model.ServerScope, `{"secret":1}`)
	s.unshare(kiln.ID, "x")
	hub.gets(stop("new"), `push true {"device":"K7","data":{"x":1}}`, `push true {"device":"K7","data":{"deleted":["x"]}}`)

	outcome := s.call(kiln.ID, "set")
	hub.gets(`call {"device":"K7","data":{"id":1,"method":"set","params":{"to":"<1>"}}}`)
	s.invalid(hub.GatewayReply(t.Context(), []byte(`{"device":"K7","id":1}`)), "data is required")
	s.invalid(hub.GatewayReply(t.Context(), []byte(`{"device":"K7","data":1}`)), "id is required")
	must(0, hub.GatewayReply(t.Context(), []byte(`{"device":"gone","id":1,"data":0}`)))
	must(0, hub.GatewayReply(t.Context(), []byte(`{"device":"K7","id":"1","data":{"ok":1}}`)))
	s.equal(<-outcome, `{"ok":1} <nil>`)
	s.eventually("the gateway is recorded", func() bool { return s.named("kiln").LastGateway == hub.Device().ID })
	s.equal(must(s.Entities.Devices.Get(t.Context(), s.admin, kiln.ID)).AdditionalInfo, fmt.Sprintf(`{"aliases":["K7"],"lastConnectedGateway":%q}`, hub.Device().ID))
}

func TestGatewayAttributeRequestsAndClaims(t *testing.T) {
	s := newSite(t)
	id, hub := s.add("A", "{}").ID, s.addGateway("hub")
	s.put(id, model.ClientScope, `{"own":1}`)
	s.put(id, model.SharedScope, `{"x":false,"y":2}`)
	s.put(id, model.ServerScope, `{"secret":1}`)
	for asked, want := range map[string]string{
		`"client":false,"key":"x","keys":["y"]`: `,"value":false`, `"keys":["y"]`: `,"value":2`, `"keys":["y","z"]`: `,"values":{"y":2}`,
		`"client":false,"keys":[]`: `,"values":{"x":false,"y":2}`, `"client":true,"keys":[]`: `,"values":{"own":1}`, `"key":"secret"`: ``, `"key":""`: ``,
	} {
		s.equal(must(hub.GatewayRequestAttributes(t.Context(), []byte(`{"id":3,"device":"A",`+asked+`}`))), `{"id":3,"device":"A"`+want+`}`)
	}
	s.invalid(hub.GatewayClaim(t.Context(), []byte(`{"A":7,"B":{"secretKey":"s"}}`)), `"A"`)
	s.equal(s.column("SELECT device_id FROM claim_offer"), s.named("B").ID)
}

func TestGatewayHearsOfRenamesAndDepartures(t *testing.T) {
	s := newSite(t)
	renamed, deleted, moved, hub := s.add("old", "{}"), s.add("deleted", "{}"), s.add("moved", "{}"), s.addGateway("hub")
	hub.relay(`{"old":[{"t":1}],"deleted":[{"t":1}],"moved":[{"t":1}]}`)
	hub.ListenForCalls(true)
	s.save(entity.Device{Meta: model.Meta{ID: renamed.ID}, Name: "new"})
	hub.gets(`call {"method":"gateway_device_renamed","params":{"old":"new"}}`)
	must(0, s.command(renamed.ID))
	hub.gets(stop("new"))

	must(0, s.Entities.Devices.Delete(t.Context(), s.admin, deleted.ID))
	hub.gets(`call {"method":"gateway_device_deleted","params":"deleted"}`)
	brewery := must(s.Entities.CreateTenant(t.Context(), "Brewery"))
	must(s.Entities.MoveDevice(t.Context(), s.admin, moved.ID, brewery))
	s.put(moved.ID, model.SharedScope, `{"theirs":1}`)
	s.equal(s.command(moved.ID), model.ErrNotListening)
	hub.gets(`call {"method":"gateway_device_deleted","params":"moved"}`)

	if s.save(entity.Device{Meta: model.Meta{ID: hub.Device().ID}, Name: "hub"}); !hub.revoked.Load() {
		t.Error("a device that is no longer a gateway keeps its connection")
	}
	for _, tenant := range []uuid.UUID{brewery, s.admin.TenantID} {
		must(0, s.Entities.DeleteTenant(t.Context(), auth.Internal(uuid.Nil), tenant))
	}
}

func TestGatewayReturnsBeforeItsOldConnectionHasDied(t *testing.T) {
	s := newSite(t)
	a, b, hub := s.add("meter-a", "{}"), s.add("meter-b", "{}"), s.addGateway("hub")
	for range 500 {
		old := hub
		hub = s.connect("hub")
		must(0, hub.announce(`{"device":"meter-a"}`))
		must(0, hub.announce(`{"device":"meter-b"}`))
		old.Close()
		must(0, s.command(a.ID))
		hub.gets(stop("meter-a"))
		old.gets()
	}
	s.put(a.ID, model.SharedScope, `{"x":1}`)
	hub.gets(`push true {"device":"meter-a","data":{"x":1}}`)

	s.put(b.ID, model.ServerScope, `{"inactivityTimeout":100}`)
	s.eventually("the silent meter is inactive", func() bool {
		hub.Ping()
		return s.hasServerAttribute(b.ID, "inactivityAlarmTime")
	})
	if s.hasServerAttribute(a.ID, "lastDisconnectTime") {
		t.Error("the old connections have disconnected meter-a")
	}
	if hub.Close(); s.devices.Connections() != 0 || s.Live.Watched(live.Topic{Kind: live.Attributes, ID: a.ID}) || s.command(a.ID) == nil {
		t.Error("something is left of the connections")
	}
}

func TestActivityOfAGatewayAndItsDevices(t *testing.T) {
	s := newSite(t)
	meter := s.add("meter", "{}")
	id, hub := s.add("hub", `{"gateway":true,"overwriteActivityTime":true}`).ID, s.connect("hub")
	connected := s.Activity.LastSeen(id)
	s.eventually("relaying counts for the gateway", func() bool {
		hub.relay(`{"meter":[{"t":1}]}`)
		return s.Activity.LastSeen(id) > connected
	})
	later := time.Now().Add(time.Minute).Truncate(time.Second).UnixNano()
	s.Activity.Seen(id, later)
	s.eventually("the gateway's activity counts for the meter", func() bool { return s.Activity.LastSeen(meter.ID) == later })
}

func TestAFleetChangesItsGatewayInFewWrites(t *testing.T) {
	s := newSite(t)
	first, second := s.addGateway("first"), s.addGateway("second")
	registrations := make([]entity.Registration, 600)
	for i := range registrations {
		registrations[i] = entity.Registration{TenantID: s.admin.TenantID, Name: fmt.Sprint("m", i), Gateway: first.Device().ID}
	}
	must(0, s.Entities.Register(t.Context(), registrations))
	before := s.db.writes.Load()
	for _, hub := range []*client{first, second, second} {
		for _, registration := range registrations {
			must(0, hub.announce(`{"device":"`+registration.Name+`"}`))
		}
	}
	s.eventually("all have moved once", func() bool { return s.column("SELECT count(*) FROM device WHERE version = 2") == "600" })
	if writes := s.db.writes.Load() - before; writes > 100 {
		t.Errorf("that took %d writes", writes)
	}
	must(0, first.announce(`{"device":"m0"}`))
	must(0, s.command(s.named("m0").ID))
	first.gets(stop("m0"))
}
