package mqtt

import (
	"errors"
	"strings"
	"time"

	"github.com/google/uuid"
	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/device"
	"github.com/millrace/millrace/internal/model"
)

// defaultKeepAlive, in seconds, is for clients that ask for none. It is ThingsBoard's idle limit.
const defaultKeepAlive = 600

// readConnect notes what the client asked for, and takes out of the packet
// what mochi must not act on or would wrongly refuse.
func (c *connection) readConnect(packet *packets.Packet) {
	connect := &packet.Connect
	c.v5 = packet.ProtocolVersion == 5
	c.session.clientID = strings.Clone(connect.ClientIdentifier)
	c.session.persistent = !connect.Clean && connect.ClientIdentifier != ""
	c.downlink.limit(packet.Properties.ReceiveMaximum, packet.Properties.MaximumPacketSize)

	connect.Clean = true
	connect.WillFlag, connect.WillRetain = false, false
	connect.PasswordFlag = len(connect.Password) > 0
}

// login admits the client, or sends it a refusal.
func (c *connection) login(client *mochi.Client, connect *packets.ConnectParams) error {
	config := &c.server.config
	owner, err := config.Connections.Admit(c, func() *model.Device {
		if len(connect.Username) == 0 {
			return nil
		}
		return config.Devices.DeviceByToken(string(connect.Username))
	})
	if err != nil {
		return errors.Join(err, c.server.protocol.SendConnack(client, refusal(err, connect), false, nil))
	}
	// To mochi every connection is a new client, so none can evict another or inherit from it.
	client.ID = uuid.NewString()
	if client.State.Keepalive == 0 {
		client.State.Keepalive, client.State.ServerKeepalive = defaultKeepAlive, true
	}
	c.client, c.device, c.sender = client, owner, config.Intake.Sender(owner.ID)
	c.server.anonymous.release()
	_ = c.socket.SetDeadline(time.Time{})
	c.watchdog.start(time.Duration(client.State.Keepalive)*time.Second, func() { c.stop(packets.ErrKeepAliveTimeout) })
	c.server.sessions.join(c)
	return nil
}

// refusal gives ThingsBoard's reason code.
func refusal(err error, connect *packets.ConnectParams) packets.Code {
	switch {
	case errors.Is(err, device.ErrTooManyConnections):
		return packets.ErrConnectionRateExceeded
	case len(connect.Username) > 0 || len(connect.Password) > 0:
		return packets.ErrBadUsernameOrPassword
	case strings.TrimSpace(connect.ClientIdentifier) != "":
		return packets.ErrClientIdentifierNotValid
	default:
		return packets.ErrNotAuthorized
	}
}

func (c *connection) amendConnack(packet *packets.Packet) {
	switch {
	case packet.ReasonCode == packets.CodeSuccess.Code:
		packet.SessionPresent = c.sessionPresent()
	case !c.v5 && isFailure(packet.ReasonCode):
		packet.ReasonCode = returnCodeV3(packet.ReasonCode)
	}
}

// returnCodeV3 translates the refusals that mochi would send to an MQTT 3 client as they are.
func returnCodeV3(reasonCode byte) byte {
	switch reasonCode {
	case packets.ErrNotAuthorized.Code:
		return packets.Err3NotAuthorized.Code
	case packets.ErrConnectionRateExceeded.Code:
		return packets.Err3ServerUnavailable.Code
	default:
		return packets.Err3UnsupportedProtocolVersion.Code
	}
}

// sessionPresent is always true for an MQTT 5 client that asks to resume, even
// after a restart: told otherwise, it must discard its unacknowledged reports.
// MQTT 3.1.1 clients send those again either way, and 3.1 has no such flag.
func (c *connection) sessionPresent() bool {
	if c.v5 {
		return c.session.persistent
	}
	return c.session.resumed && c.client.Properties.ProtocolVersion == 4
}
