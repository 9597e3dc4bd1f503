package mqtt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/mqttwire"
)

const (
	connectTimeout = 10 * time.Second
	// flushTimeout is how long an ending connection has for its last acknowledgements.
	flushTimeout = 5 * time.Second
	// lingerTimeout is how long the client then has to close its side.
	lingerTimeout = 250 * time.Millisecond
	// A replaced connection is read until it has been silent for
	// takeoverSilence, and for takeoverTimeout at most.
	takeoverSilence = 100 * time.Millisecond
	takeoverTimeout = 5 * time.Second
)

// connection is one client. Fields without a guard of their own belong to the
// goroutine that runs serve, on which mochi also calls the hook.
type connection struct {
	server *Server
	socket net.Conn
	in     *mqttwire.Input
	out    output

	// ctx ends when no more input is wanted. Its cause is the reason.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	stopOnce sync.Once
	replaced atomic.Bool
	watchdog watchdog

	// These are fixed by CONNECT.
	client  *mochi.Client
	v5      bool
	device  *model.Device
	sender  *ingress.Sender
	session session

	// passing counts the bytes of the current packet that mochi has yet to read.
	passing int
	// topic is that of the latest PUBLISH. Most clients repeat it.
	topic string
	// unreleased holds the ids of QoS 2 reports whose PUBREL has not come.
	unreleased map[uint16]struct{}
	// reasonCodes is the answer to the SUBSCRIBE or UNSUBSCRIBE in hand.
	reasonCodes []byte

	subscriptions subscriptions
	downlink      downlink
}

func newConnection(server *Server, socket net.Conn) *connection {
	c := &connection{server: server, socket: socket}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.in = mqttwire.NewInput(c.readSocket)
	c.out.open(socket, &server.acks, c.stop)
	return c
}

func (c *connection) serve() {
	_ = c.socket.SetDeadline(time.Now().Add(connectTimeout))
	c.stop(c.runProtocol())
	c.leave()
	c.hangUp()
	slog.Debug("MQTT connection ended", "remote", c.socket.RemoteAddr(), "reason", context.Cause(c.ctx))
}

// runProtocol returns when the client has no more to say. mochi panics on some malformed packets.
func (c *connection) runProtocol() (err error) {
	defer func() {
		if failure := recover(); failure != nil {
			slog.Warn("closing an MQTT connection after a panic", "remote", c.socket.RemoteAddr(), "panic", failure)
			slog.Debug("stack of the panic", "stack", string(debug.Stack()))
			err = fmt.Errorf("%w: %v", packets.ErrMalformedPacket, failure)
		}
	}()
	return c.server.protocol.EstablishConnection("mqtt", filtered{c.socket, c})
}

// leave undoes login. mochi's own cleaning up does not happen after a panic.
func (c *connection) leave() {
	if c.device == nil {
		c.server.anonymous.release()
		return
	}
	c.watchdog.stop()
	c.server.config.Connections.Remove(c.device.ID, c)
	c.server.sessions.leave(c)
	c.server.protocol.Clients.Delete(c.client.ID)
}

// hangUp sends what the client is still owed, and closes the socket.
func (c *connection) hangUp() {
	defer func() { _ = c.socket.Close() }()
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if c.out.finish(ctx, c.farewell()) != nil {
		return
	}
	// Closing over unread input resets the connection, which can destroy the last acknowledgements on their way.
	if socket, ok := c.socket.(interface{ CloseWrite() error }); ok && socket.CloseWrite() == nil {
		_ = c.socket.SetReadDeadline(time.Now().Add(lingerTimeout))
		_, _ = io.Copy(io.Discard, c.socket)
	}
}

// farewell is the DISCONNECT that tells an MQTT 5 client why it is being dropped, or nil.
func (c *connection) farewell() []byte {
	var reason packets.Code
	if !c.v5 || c.device == nil || !errors.As(context.Cause(c.ctx), &reason) || !isFailure(reason.Code) {
		return nil
	}
	return []byte{packets.Disconnect << 4, 2, reason.Code, 0}
}

func isFailure(reasonCode byte) bool { return reasonCode >= packets.ErrUnspecifiedError.Code }

// stop ends the reading, without waiting. Any goroutine may call it, and the first reason counts.
func (c *connection) stop(reason error) {
	c.stopOnce.Do(func() {
		c.cancel(reason)
		_ = c.socket.SetReadDeadline(time.Now())
	})
}

// Revoke implements device.Connection.
func (c *connection) Revoke() { c.stop(packets.ErrAdministrativeAction) }

// giveWay ends a connection whose client has connected anew. What it has
// sent is still read: a script that connects for each QoS 0 report can be
// back before its last report has been looked at.
func (c *connection) giveWay() {
	c.replaced.Store(true)
	_ = c.socket.SetReadDeadline(time.Now().Add(takeoverSilence))
	time.AfterFunc(takeoverTimeout, func() { c.stop(packets.ErrSessionTakenOver) })
}

func (c *connection) readSocket(p []byte) (int, error) {
	if c.replaced.Load() {
		_ = c.socket.SetReadDeadline(time.Now().Add(takeoverSilence))
	}
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := c.socket.Read(p)
	if err != nil && c.replaced.Load() {
		err = packets.ErrSessionTakenOver
	}
	c.watchdog.feed()
	return n, err
}
