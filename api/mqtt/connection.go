package mqtt

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/device"
	"github.com/millrace/millrace/internal/ingress"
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

// connection is one client. Fields without a guard of their own belong to the goroutine that runs serve.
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
	trickle  trickle

	// These are fixed by CONNECT. A connection that is accepted and has no device is there to be provisioned.
	client   *mochi.Client
	v5       bool
	accepted bool
	device   *device.Session
	sender   *ingress.Sender
	session  session

	// passing counts the bytes of the current packet that mochi has yet to read.
	passing int
	// topic and request are those of the latest PUBLISH. Most clients repeat it.
	topic   string
	request request
	// published is when the input last ran dry after a PUBLISH.
	published time.Time
	// unreleased holds the ids of QoS 2 reports whose PUBREL has not come.
	unreleased map[uint16]struct{}

	subscriptions atomic.Pointer[subscriptions]
}

func newConnection(server *Server, socket net.Conn) *connection {
	c := &connection{server: server, socket: socket}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.in = mqttwire.NewInput(c.readSocket)
	c.out.open(socket, &server.acks, c)
	c.subscriptions.Store(&subscriptions{})
	_ = socket.SetDeadline(time.Now().Add(connectTimeout))
	return c
}

// serve reads until the client falls silent, and leaves the waiting to a new
// goroutine: this one's stack has grown, and would shrink only slowly and partly.
func (c *connection) serve() {
	if err := c.readBurst(); err != nil {
		c.end(err)
		return
	}
	c.in.Shrink()
	c.out.shrink()
	go c.serve()
}

func (c *connection) end(reason error) {
	defer c.server.forget(c)
	c.stop(reason)
	c.leave()
	c.hangUp()
	slog.Debug("MQTT connection ended", "remote", c.socket.RemoteAddr(), "reason", context.Cause(c.ctx))
}

// leave undoes login.
func (c *connection) leave() {
	if c.device == nil {
		c.server.anonymous.release()
		return
	}
	c.watchdog.stop()
	c.server.sessions.leave(c)
	c.device.Close()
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
		c.allowSilence(lingerTimeout)
		_, _ = io.Copy(io.Discard, c.socket)
	}
}

// farewell is the DISCONNECT that tells an MQTT 5 client why it is being dropped, or nil.
func (c *connection) farewell() []byte {
	var reason packets.Code
	if !c.v5 || !c.accepted || !errors.As(context.Cause(c.ctx), &reason) || !isFailure(reason.Code) {
		return nil
	}
	return []byte{packets.Disconnect << 4, 2, reason.Code, 0}
}

func isFailure(reasonCode byte) bool { return reasonCode >= packets.ErrUnspecifiedError.Code }

// stop ends the reading, without waiting. Any goroutine may call it, and the first reason counts.
func (c *connection) stop(reason error) {
	c.stopOnce.Do(func() {
		c.cancel(reason)
		c.allowSilence(0)
	})
}

// Revoke implements device.Peer.
func (c *connection) Revoke() { c.stop(packets.ErrAdministrativeAction) }

// giveWay ends a connection whose client has connected anew. What it has
// sent is still read: a script that connects for each QoS 0 report can be
// back before its last report has been looked at.
func (c *connection) giveWay() {
	c.replaced.Store(true)
	c.allowSilence(takeoverSilence)
	time.AfterFunc(takeoverTimeout, func() { c.stop(packets.ErrSessionTakenOver) })
}

func (c *connection) progressed() { c.watchdog.feed() }
