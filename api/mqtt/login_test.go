package mqtt

import (
	"strconv"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestConnackCodes(t *testing.T) {
	emptyRetainedWill := func(p *packets.Packet) {
		p.Connect.WillFlag, p.Connect.WillRetain, p.Connect.WillTopic = true, true, "gone"
	}
	wrongProtocol := func(p *packets.Packet) { p.Connect.ProtocolName = []byte("AMQP") }
	cases := []struct {
		name, token string
		option      option
		v3, v5      byte
	}{
		{"token", "pump", clientID("a"), 0, 0},
		{"any password", "pump", password("ignored"), 0, 0},
		{"empty password", "pump", password(""), 0, 0},
		{"empty retained will", "pump", emptyRetainedWill, 0, 0},
		{"resuming without a client id", "pump", resume, 0, 0},
		{"wrong token", "guess", clientID("a"), 5, 0x86},
		{"only a password", "", password("pump"), 5, 0x86},
		{"only a client id", "", clientID("pump"), 2, 0x85},
		{"nothing", "", clientID(" "), 5, 0x87},
		{"another protocol", "pump", wrongProtocol, 1, 0x82},
	}
	forEachVersion(t, func(t *testing.T, version byte) {
		f := overTCP(t)
		for _, test := range cases {
			want := map[bool]byte{false: test.v3, true: test.v5}[version == v5]
			c := f.tryLogin(version, test.token, test.option)
			if c.connack.ReasonCode != want {
				t.Errorf("%s: CONNACK 0x%02x, want 0x%02x", test.name, c.connack.ReasonCode, want)
			} else if want != 0 {
				c.expectClosed()
			}
		}
	})
}

func TestConnackOfMQTT5(t *testing.T) {
	got := overTCP(t).login(v5, "pump", keepAlive(0)).connack.Properties
	if got.ReceiveMaximum != 1024 || got.ServerKeepAlive != 600 || got.AssignedClientID == "" || got.TopicAliasMaximum != 0 {
		t.Errorf("CONNACK has %+v", got)
	}
}

func TestNothingIsTakenWithoutLogin(t *testing.T) {
	f := overTCP(t)
	stranger := f.open(v311)
	stranger.publish(1, 1, telemetry, "a")
	stranger.expectClosed()

	refused := f.open(v311)
	refused.send(connectPacket(v311, "guess"), publishPacket(v311, 1, 1, telemetry, "b"))
	refused.expect(frame(packets.Connack<<4, []byte{0, 5}))
	refused.expectClosed()

	huge := f.open(v311)
	huge.send([]byte{packets.Connect << 4, 0x80, 0x80, 0x01})
	huge.expectClosed()
	f.wantPayloads("")
}

func TestClientIDsCountWithinADevice(t *testing.T) {
	forEachVersion(t, func(t *testing.T, version byte) {
		f := overTCP(t)
		old := f.login(version, "pump", clientID("one"))
		others := []*client{
			f.login(version, "fan", clientID("one")), f.login(version, "pump", clientID("two")),
			f.login(version, "pump"), f.login(version, "pump"),
		}
		old.expectNothing()
		others = append(others, f.login(version, "pump", clientID("one")))
		old.expectDropped(packets.ErrSessionTakenOver)
		f.awaitConnections(len(others))
		for _, c := range others {
			c.expectNothing()
		}
		// The old connection's end has not freed the id of its successor.
		f.login(version, "pump", clientID("one"))
		others[len(others)-1].expectDropped(packets.ErrSessionTakenOver)
	})
}

func TestTakeoverLosesNoReport(t *testing.T) {
	f := overTCP(t)
	open := f.journal.block()
	old := f.login(v311, "pump", clientID("script"))
	for range 200 {
		old.publish(0, 0, telemetry, "{}")
	}
	f.login(v311, "pump", clientID("script"))
	open()
	f.awaitReports(200)
	old.expectClosed()
}

func TestSessionPresent(t *testing.T) {
	forEachVersion(t, func(t *testing.T, version byte) {
		f := overTCP(t)
		visit := func(step string, want bool, options ...option) {
			t.Helper()
			c := f.login(version, "pump", append(options, clientID("plc"))...)
			if c.connack.SessionPresent != want {
				t.Errorf("%s: session present is %t", step, !want)
			}
			c.send(disconnect)
			c.expectClosed()
		}
		visit("new", false, resume)
		visit("resumed", version != v31, resume)
		visit("clean", false)
		visit("after a clean one", false, resume)
	})
}

func TestSessionThatBeganCleanIsResumed(t *testing.T) {
	newPlant(t).onClock(t, func(t *testing.T, f *fixture) {
		// MQTT 5 clients start clean, often with an assigned id, and resume afterwards.
		first := f.login(v5, "pump", resume, func(p *packets.Packet) { p.Connect.Clean = true })
		first.subscribe(0, topicRPCRequest)
		first.send(disconnect)
		first.expectClosed()
		again := f.login(v5, "pump", clientID(first.connack.Properties.AssignedClientID), resume)
		if !again.connack.SessionPresent {
			t.Error("a session that began clean was not kept")
		}
		f.call(t.Context(), stopPump)
		again.expect(publishPacket(v5, 0, 0, stopTopic, stopRequest))
	})
}

func TestSavedSessionsAreBounded(t *testing.T) {
	f := overTCP(t)
	for i := range maxAbsentPerDevice + 1 {
		c := f.login(v311, "pump", clientID(strconv.Itoa(i)), resume)
		c.send(disconnect)
		c.expectClosed()
	}
	if f.login(v311, "pump", clientID("0"), resume).connack.SessionPresent {
		t.Error("the oldest session was kept")
	}
	if !f.login(v311, "pump", clientID("1"), resume).connack.SessionPresent {
		t.Error("the second oldest session was dropped")
	}
}

func TestRevokedDeviceIsDropped(t *testing.T) {
	f := overTCP(t)
	revoked, other := f.login(v5, "pump"), f.login(v5, "fan")
	if err := f.Entities.Devices.Delete(t.Context(), f.admin, f.id("pump")); err != nil {
		t.Fatal(err)
	}
	revoked.expectDropped(packets.ErrAdministrativeAction)
	other.expectNothing()
}
