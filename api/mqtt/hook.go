package mqtt

import (
	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
)

// hook hands mochi's events to their connection. It has no OnACLCheck, so
// mochi refuses every subscription and its topic tree stays empty; the
// connection keeps the subscriptions and supplies the answer.
type hook struct{ mochi.HookBase }

func connectionOf(client *mochi.Client) *connection { return client.Net.Conn.(filtered).connection }

func (*hook) ID() string { return "millrace" }

func (*hook) Provides(event byte) bool {
	switch event {
	case mochi.OnPacketRead, mochi.OnConnect, mochi.OnConnectAuthenticate, mochi.OnSessionEstablished,
		mochi.OnSubscribe, mochi.OnUnsubscribe, mochi.OnPacketProcessed, mochi.OnPacketEncode:
		return true
	}
	return false
}

func (*hook) OnPacketRead(client *mochi.Client, packet packets.Packet) (packets.Packet, error) {
	if c := connectionOf(client); packet.FixedHeader.Type == packets.Connect && c.device == nil {
		c.readConnect(&packet)
	}
	return packet, nil
}

// OnConnect does the authenticating, because OnConnectAuthenticate cannot choose the reason of a refusal.
func (*hook) OnConnect(client *mochi.Client, packet packets.Packet) error {
	return connectionOf(client).login(client, &packet.Connect)
}

func (*hook) OnConnectAuthenticate(client *mochi.Client, _ packets.Packet) bool {
	return connectionOf(client).device != nil
}

// OnSessionEstablished comes after the CONNACK, which no call may overtake.
func (*hook) OnSessionEstablished(client *mochi.Client, _ packets.Packet) {
	connectionOf(client).downlink.open.Store(true)
}

func (*hook) OnSubscribe(client *mochi.Client, packet packets.Packet) packets.Packet {
	connectionOf(client).subscribe(packet.Filters)
	return packet
}

func (*hook) OnUnsubscribe(client *mochi.Client, packet packets.Packet) packets.Packet {
	connectionOf(client).unsubscribe(packet.Filters)
	return packet
}

func (*hook) OnPacketProcessed(client *mochi.Client, packet packets.Packet, _ error) {
	switch c := connectionOf(client); packet.FixedHeader.Type {
	case packets.Puback:
		c.downlink.settle(packet.PacketID, packet.ReasonCode)
	case packets.Pubrel:
		delete(c.unreleased, packet.PacketID)
	}
}

func (*hook) OnPacketEncode(client *mochi.Client, packet packets.Packet) packets.Packet {
	switch c := connectionOf(client); packet.FixedHeader.Type {
	case packets.Connack:
		c.amendConnack(&packet)
	case packets.Suback, packets.Unsuback:
		packet.ReasonCodes, c.reasonCodes = c.reasonCodes, nil
	case packets.Pubcomp:
		// mochi never saw the PUBLISH, and would answer that the id is unknown.
		packet.ReasonCode, packet.Properties = packets.CodeSuccess.Code, packets.Properties{}
	}
	return packet
}
