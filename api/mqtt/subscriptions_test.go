package mqtt

import (
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestOnlyKnownFiltersAreGranted(t *testing.T) {
	forEachVersion(t, func(t *testing.T, version byte) {
		c := overTCP(t).login(version, "pump")
		no := map[bool]byte{false: 0x80, true: 0x8F}[version == v5]
		c.send(subscribePacket(version, 2,
			"v1/devices/me/attributes", "#", "$SYS/#", "$share/g/v1/gateway/rpc", telemetry, "v2/fw/response/+", "v2/a/p", "v2/fw/error",
			"v1/devices/me/attributes/response/1", "v1/devices/me/rpc/request/1"))
		c.expect(frame(packets.Suback<<4, number(1), noProperties(version), []byte{1, no, no, no, no, no, no, 1, 1, no}))
		c.expectNothing()
	})
}

func TestUnsubackTellsWhatWasHeld(t *testing.T) {
	c := overTCP(t).login(v5, "pump")
	c.subscribe(1, "v2/a")
	c.send(frame(packets.Unsubscribe<<4|2, number(2), noProperties(v5), text("v2/a"), text("v2/a"), text("#")))
	c.expect(frame(packets.Unsuback<<4, number(2), noProperties(v5), []byte{0, 0x11, 0x11}))
}

func TestNothingPassesBetweenClients(t *testing.T) {
	const topic = "v1/devices/me/attributes"
	f := overTCP(t)
	early := f.login(v311, "fan")
	early.subscribe(1, topic)
	talker := f.login(v311, "pump", func(p *packets.Packet) {
		p.Connect.WillFlag, p.Connect.WillRetain, p.Connect.WillTopic, p.Connect.WillPayload = true, true, topic, []byte("will")
	})
	retained := publishPacket(v311, 1, 1, topic, "secret")
	retained[0] |= 1
	talker.send(retained)
	talker.expect(puback(1))
	_ = talker.socket.Close()
	f.awaitConnections(1)

	late := f.login(v311, "pump")
	late.subscribe(1, topic)
	early.expectNothing()
	late.expectNothing()
	f.wantPayloads("secret")
}
