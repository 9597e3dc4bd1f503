package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

var errNotUpgraded = errors.New("the WebSocket is not open")

// webSocket is the byte stream in a WebSocket's binary messages, whatever their bounds.
//
// The library ends a connection whose read is interrupted, but a server that stops reading
// still owes acknowledgements. So a goroutine reads into a pipe, and read deadlines act on the pipe.
type webSocket struct {
	net.Conn // the socket below, which gives the addresses and keeps the write deadline

	receiving   sync.Once
	inbox, feed net.Conn
	upgraded    atomic.Pointer[websocket.Conn]
}

type secureWebSocket struct{ *webSocket }

// ConnectionState is complete once a Read has given data.
func (s secureWebSocket) ConnectionState() tls.ConnectionState {
	return s.Conn.(*tls.Conn).ConnectionState()
}

func newWebSocket(socket net.Conn) net.Conn {
	w := &webSocket{Conn: socket}
	w.inbox, w.feed = net.Pipe()
	if _, secure := socket.(*tls.Conn); secure {
		return secureWebSocket{w}
	}
	return w
}

func (w *webSocket) Read(p []byte) (int, error) {
	w.receiving.Do(func() {
		go func() {
			defer w.feed.Close()
			err := w.receive()
			slog.Debug("WebSocket input ended", "remote", w.RemoteAddr(), "reason", err)
		}()
	})
	return w.inbox.Read(p)
}

// receive returns when the client or Close ends the connection.
func (w *webSocket) receive() error {
	conn, err := upgrade(w.Conn)
	if err != nil {
		return err
	}
	w.upgraded.Store(conn)
	for buffer := make([]byte, bufferBytes); ; {
		kind, message, err := conn.Reader(context.Background())
		if err != nil {
			return err
		}
		if kind != websocket.MessageBinary {
			return errors.New("a text message came, and MQTT takes only binary ones")
		}
		if _, err := io.CopyBuffer(w.feed, message, buffer); err != nil {
			return err
		}
	}
}

// Write sends one message. In MQTT the client speaks first, so it does not wait for the upgrade.
func (w *webSocket) Write(p []byte) (int, error) {
	conn := w.upgraded.Load()
	if conn == nil {
		return 0, errNotUpgraded
	}
	if err := conn.Write(context.Background(), websocket.MessageBinary, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// CloseWrite begins the closing handshake. Read gives io.EOF when the client has answered it.
func (w *webSocket) CloseWrite() error {
	conn := w.upgraded.Load()
	if conn == nil {
		return errNotUpgraded
	}
	go func() { _ = conn.Close(websocket.StatusNormalClosure, "") }()
	return nil
}

func (w *webSocket) Close() error {
	err := errors.Join(w.inbox.Close(), w.Conn.Close())
	if conn := w.upgraded.Load(); conn != nil {
		_ = conn.CloseNow() // only frees it: the socket is closed
	}
	return err
}

func (w *webSocket) SetReadDeadline(t time.Time) error { return w.inbox.SetReadDeadline(t) }

func (w *webSocket) SetDeadline(t time.Time) error {
	return errors.Join(w.SetReadDeadline(t), w.SetWriteDeadline(t))
}
