package device

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

// Connection is one live connection, on any transport. Call and Relay return
// nil once the call is delivered, and model.ErrNotListening at once, having
// written nothing, if the peer has not asked for such calls.
type Connection interface {
	// Call delivers a call to the connection's own device.
	Call(ctx context.Context, call model.RPC) error
	// Relay delivers a call to a device behind this gateway.
	Relay(ctx context.Context, call model.RPC) error
	// Revoke ends the connection without waiting for it. No more of its input is taken.
	Revoke()
}

// Connections knows the live connections of every device. It is safe for concurrent use.
type Connections struct {
	mu       sync.RWMutex
	byDevice map[uuid.UUID][]Connection // oldest first
	count    int
}

// NewConnections makes an empty registry.
func NewConnections() *Connections {
	return &Connections{byDevice: map[uuid.UUID][]Connection{}}
}

// Admit registers conn under the device that authenticate returns; nil means
// bad credentials. The transport calls Remove when an admitted connection ends.
func (c *Connections) Admit(conn Connection, authenticate func() *model.Device) (*model.Device, error) {
	device := authenticate()
	if device == nil {
		return nil, ErrBadCredentials
	}
	if !c.add(device.ID, conn) {
		return nil, ErrTooManyConnections
	}
	// A Disconnect between the look-up and the registration has missed conn.
	if again := authenticate(); again == nil || again.ID != device.ID {
		c.Remove(device.ID, conn)
		return nil, ErrBadCredentials
	}
	return device, nil
}

func (c *Connections) add(device uuid.UUID, conn Connection) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.byDevice[device]) >= maxPerDevice {
		return false
	}
	c.byDevice[device] = append(c.byDevice[device], conn)
	c.count++
	return true
}

// Remove forgets a connection. Removing it again does nothing.
func (c *Connections) Remove(device uuid.UUID, conn Connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	live := c.byDevice[device]
	i := slices.Index(live, conn)
	if i < 0 {
		return
	}
	c.count--
	if len(live) == 1 {
		delete(c.byDevice, device)
		return
	}
	c.byDevice[device] = slices.Delete(live, i, i+1)
}

// Disconnect ends every connection of a device. Call it after the old
// credentials have stopped authenticating: then none survives, not even one
// that is logging in at that moment.
func (c *Connections) Disconnect(device uuid.UUID) {
	for _, conn := range c.of(device) {
		conn.Revoke()
	}
}

// Count returns the number of live connections.
func (c *Connections) Count() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.count
}

// SendRPC delivers a call to the device's newest listening connection, or else
// to that of call.Gateway. If there is none it returns model.ErrNotListening at
// once. After any other error the device may or may not have the call.
func (c *Connections) SendRPC(ctx context.Context, call model.RPC) error {
	err := c.offer(call.DeviceID, func(conn Connection) error { return conn.Call(ctx, call) })
	if call.Gateway == uuid.Nil || !errors.Is(err, model.ErrNotListening) {
		return err
	}
	return c.offer(call.Gateway, func(conn Connection) error { return conn.Relay(ctx, call) })
}

// offer tries a device's connections, newest first, until one is listening.
func (c *Connections) offer(device uuid.UUID, send func(Connection) error) error {
	for _, conn := range slices.Backward(c.of(device)) {
		if err := send(conn); !errors.Is(err, model.ErrNotListening) {
			return err
		}
	}
	return model.ErrNotListening
}

func (c *Connections) of(device uuid.UUID) []Connection {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Clone(c.byDevice[device])
}
