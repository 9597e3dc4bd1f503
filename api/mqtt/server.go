// Package mqtt is the MQTT listener for devices. It is not a broker: reports
// go to the journal, calls go to one device, and nothing passes between clients.
//
// Each connection has a mochi client, which decodes and encodes its packets, but
// mochi's own loops are not run: their two goroutines would hold 20 KB of stack
// for an idle device. PUBLISH packets bypass mochi, which would buffer each whole,
// however large, and allocate a kilobyte for it.
package mqtt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/google/uuid"
	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/device"
	"github.com/millrace/millrace/internal/model"
)

const (
	// maxControlBytes bounds every packet but a PUBLISH, so also all that a stranger can make us hold.
	maxControlBytes = 8 << 10
	// maxAnonymous bounds the sockets that have not logged in as a device. More wait in the kernel's queue.
	maxAnonymous = 4096

	minAcceptPause = 5 * time.Millisecond
	maxAcceptPause = time.Second
)

// Directory finds a device or a profile, or nil.
type Directory interface {
	Device(id uuid.UUID) *model.Device
	Profile(id uuid.UUID) *model.Profile
}

// Config holds what a Server needs. No field is optional.
type Config struct {
	Devices   *device.Service
	Directory Directory
	// DB keeps the sessions that outlast their connections.
	DB db.DB
	// MaxReportBytes is the largest payload that is kept.
	MaxReportBytes int
}

// Server speaks MQTT 3.1, 3.1.1 and 5 on any number of listeners.
type Server struct {
	config   Config
	protocol *mochi.Server
	sessions *sessions
	acks     acknowledger
	// restored loads the sessions, once. stopKeeping returns when their last changes are written.
	restored    func() error
	stopKeeping func()

	sockets, anonymous slots
	closed             chan struct{}
	serving            sync.WaitGroup

	mu        sync.Mutex
	listeners []net.Listener
	live      map[*connection]struct{}
}

// New makes a server that is ready to Serve, and must be closed.
func New(config Config) *Server { return newServer(config, sessionTable{config.DB}) }

func newServer(config Config, store sessionStore) *Server {
	s := &Server{
		config:    config,
		protocol:  newProtocol(),
		sessions:  newSessions(),
		sockets:   make(slots, maxSockets()),
		anonymous: make(slots, maxAnonymous),
		closed:    make(chan struct{}),
		live:      map[*connection]struct{}{},
	}
	ctx, cancel := context.WithCancel(context.Background())
	var keeping sync.WaitGroup
	keeping.Go(func() { s.sessions.keep(ctx, store, config.Directory) })
	s.restored = sync.OnceValue(func() error { return s.sessions.restore(ctx, store) })
	s.stopKeeping = func() { cancel(); keeping.Wait() }
	return s
}

// newProtocol sets mochi up. It is never started or closed: that would only
// run its listeners, $SYS topics and expiry scans, which have no use here.
func newProtocol() *mochi.Server {
	capabilities := mochi.NewDefaultServerCapabilities()
	capabilities.MaximumClientWritesPending = 0
	capabilities.ReceiveMaximum = maxUnacked
	capabilities.TopicAliasMaximum = 0
	return mochi.New(&mochi.Options{
		Capabilities:            capabilities,
		ClientNetReadBufferSize: 16,                            // the connection has the real buffer
		Logger:                  slog.New(slog.DiscardHandler), // it logs whole packets, tokens included
	})
}

// Serve takes connections until Close, and then returns nil. It closes the listener.
func (s *Server) Serve(listener net.Listener) error {
	defer func() { _ = listener.Close() }()
	if !s.whileOpen(func() { s.listeners = append(s.listeners, listener) }) {
		return nil
	}
	if err := s.restored(); err != nil && !s.isClosed() {
		return err
	}
	for {
		socket, err := s.accept(listener)
		if err != nil {
			if s.isClosed() {
				return nil
			}
			return fmt.Errorf("accept MQTT connections on %s: %w", listener.Addr(), err)
		}
		if !s.sockets.take(s.closed) || !s.anonymous.take(s.closed) || !s.start(socket) {
			_ = socket.Close()
			return nil
		}
	}
}

// accept outlasts every failure, such as a lack of file descriptors, but a closed listener.
func (s *Server) accept(listener net.Listener) (net.Conn, error) {
	for pause := minAcceptPause; ; pause = min(2*pause, maxAcceptPause) {
		socket, err := listener.Accept()
		if err == nil || errors.Is(err, net.ErrClosed) || s.isClosed() {
			return socket, err
		}
		slog.Warn("cannot accept an MQTT connection", "error", err, "retryIn", pause)
		select {
		case <-time.After(pause):
		case <-s.closed:
		}
	}
}

func (s *Server) start(socket net.Conn) bool {
	c := newConnection(s, socket)
	return s.whileOpen(func() {
		s.live[c] = struct{}{}
		s.serving.Add(1)
		go c.serve()
	})
}

// forget is the last thing that a connection does.
func (s *Server) forget(c *connection) {
	s.sockets.release()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.live, c)
	s.serving.Done()
}

// Close stops accepting and reading, sends the acknowledgements of what was
// journaled, and returns when every socket is closed. Close the stores afterwards.
func (s *Server) Close() {
	s.whileOpen(func() {
		close(s.closed)
		for _, listener := range s.listeners {
			_ = listener.Close()
		}
		for c := range s.live {
			c.stop(packets.ErrServerShuttingDown)
		}
	})
	s.serving.Wait()
	s.stopKeeping()
}

// whileOpen runs change under the lock, unless the server is closed.
func (s *Server) whileOpen(change func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed() {
		return false
	}
	change()
	return true
}

func (s *Server) isClosed() bool { return hasEnded(s.closed) }

func hasEnded(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// slots is a counting semaphore.
type slots chan struct{}

func (s slots) take(giveUp <-chan struct{}) bool {
	select {
	case s <- struct{}{}:
		return true
	case <-giveUp:
		return false
	}
}

func (s slots) release() { <-s }
