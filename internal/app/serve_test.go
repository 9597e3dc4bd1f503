package app

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
)

func loopback(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

func TestServeHTTPWaitsForWebSockets(t *testing.T) {
	var finished atomic.Bool
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = conn.CloseNow() }()
		<-r.Context().Done()
		// A round trip, so that the handler is still at work well after its context has ended.
		conn.CloseRead(t.Context())
		finished.Store(conn.Ping(t.Context()) == nil)
	})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	second, served := loopback(t), make(chan error)
	listeners := []net.Listener{loopback(t), second}
	go func() { served <- serveHTTP(ctx, handler, listeners) }()
	client, _, err := websocket.Dial(t.Context(), "ws://"+second.Addr().String(), nil) //nolint:bodyclose // the library owns the body
	if err != nil {
		t.Fatal(err)
	}
	client.CloseRead(t.Context())
	stop()
	if err := <-served; err != nil || !finished.Load() {
		t.Errorf("serveHTTP() = %v, and the handler has finished: %t", err, finished.Load())
	}
}

func TestOneFailedListenerStopsTheOthers(t *testing.T) {
	broken := loopback(t)
	_ = broken.Close()
	if err := serveHTTP(t.Context(), http.NotFoundHandler(), []net.Listener{loopback(t), broken}); !errors.Is(err, net.ErrClosed) {
		t.Errorf("serveHTTP() = %v; want the listener's error", err)
	}
}
