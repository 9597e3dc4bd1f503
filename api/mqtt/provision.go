package mqtt

import (
	"errors"
	"fmt"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/model"
)

const (
	// provisionLogin, as the user name or client id, opens a connection that can only ask for credentials.
	provisionLogin   = "provision"
	provisionTimeout = time.Minute
)

// admitToProvisioning accepts a client that stays a stranger: it keeps its place among the anonymous.
func (c *connection) admitToProvisioning() error {
	_ = c.socket.SetDeadline(time.Now().Add(provisionTimeout))
	return c.accept(false)
}

// provision handles a stranger's PUBLISH. There is no tenant to whom a bad one could be traced, so it ends the connection.
func (c *connection) provision(request []byte) error {
	if c.topic != topicProvisionRequest {
		return packets.ErrTopicNameInvalid
	}
	if c.out.backlog() > maxControlBytes {
		return errTooFarBehind
	}
	response, err := c.server.config.Devices.Provision(c.ctx, c.address(), request)
	switch {
	case errors.Is(err, model.ErrInvalid):
		return fmt.Errorf("%w: %w", packets.ErrPayloadFormatInvalid, err)
	case err != nil:
		return c.cannotTake(err)
	}
	c.post(topicProvisionResponse, topicProvisionResponse, response)
	return nil
}

// refuseProvisioning is for a client that has logged in as a device.
func refuseProvisioning(*connection, request, []byte) error {
	return model.Invalidf("the connection has a device already: connect with the user name %q to ask for credentials", provisionLogin)
}
