package listen_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/millrace/millrace/internal/listen"
	"github.com/millrace/millrace/internal/listen/listentest"
)

// upgraded opens a WebSocket from a page of origin, over TLS if there is a config.
func upgraded(t *testing.T, listener net.Listener, config *tls.Config, origin string) (*websocket.Conn, net.Conn, error) {
	socket, server := connect(t, listener, net.Dialer{})
	if config != nil {
		socket = tls.Client(socket, config)
	}
	interrupt(t, server) // the first Read begins the upgrade
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return socket, nil }}
	client, _, err := websocket.Dial(t.Context(), "ws://"+listener.Addr().String()+"/mqtt", &websocket.DialOptions{ //nolint:bodyclose // the library owns the body
		Subprotocols: []string{"mqtt"}, HTTPClient: &http.Client{Transport: transport},
		HTTPHeader: http.Header{"Origin": {cmp.Or(origin, "https://"+listener.Addr().String())}},
	})
	return client, server, err
}

func plainWebSocket(t *testing.T) (*websocket.Conn, net.Conn) {
	client, server, err := upgraded(t, open(t, listen.Options{WebSocket: true}), nil, "https://dashboard.example")
	if err != nil || client.Subprotocol() != "mqtt" {
		t.Fatalf("no WebSocket with the subprotocol: %v", err)
	}
	return client, server
}

// interrupt has a Read end at its deadline.
func interrupt(t *testing.T, server net.Conn) {
	t.Helper()
	_ = server.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
	if _, err := server.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("Read() = %v; want a timeout", err)
	}
	_ = server.SetReadDeadline(time.Now().Add(patience))
}

func TestMessagesAreOneStream(t *testing.T) {
	client, server := plainWebSocket(t)
	messages := []string{"a", "", "bc", strings.Repeat("0123456789", 200_000), "last"}
	go func() {
		for _, message := range messages {
			_ = client.Write(t.Context(), websocket.MessageBinary, []byte(message))
		}
		_ = client.Close(websocket.StatusNormalClosure, "")
	}()
	if got, err := io.ReadAll(server); err != nil || string(got) != strings.Join(messages, "") {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestInterruptedReadLosesNothingAndLeavesWritesWorking(t *testing.T) {
	client, server := plainWebSocket(t)
	stream := websocket.NetConn(t.Context(), client, websocket.MessageBinary)
	message, part := must(client.Writer(t.Context(), websocket.MessageBinary)), strings.Repeat("x", 10_000)
	must(io.WriteString(message, part)) // more than the client buffers, so the server is left within a frame
	hears(t, server, part[:1])
	_ = server.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
	early, err := io.ReadAll(server)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("Read() = %v; want a timeout", err)
	}
	must(io.WriteString(server, "ack"))
	hears(t, stream, "ack")

	_ = server.SetReadDeadline(time.Now().Add(patience))
	_ = message.Close()
	hears(t, server, part[1+len(early):])
	must(io.WriteString(server, "last ack"))
	if err := server.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if rest, err := io.ReadAll(stream); string(rest) != "last ack" || err != nil {
		t.Errorf("the client got %q, %v; want the last words and a normal closure", rest, err)
	}
	if _, err := io.ReadAll(server); err != nil {
		t.Errorf("after the closing handshake: %v", err)
	}
}

func TestWriteToAClientThatDoesNotReadTimesOut(t *testing.T) {
	client, server := plainWebSocket(t)
	defer func() { _ = client.CloseNow() }()
	_ = client.Write(t.Context(), websocket.MessageBinary, []byte("hello"))
	hears(t, server, "hello")
	_ = server.SetWriteDeadline(time.Now().Add(50 * time.Millisecond))
	var err error
	for chunk := make([]byte, 1<<20); err == nil; {
		_, err = server.Write(chunk)
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("Write() = %v; want a timeout", err)
	}
}

func TestTextMessageEndsTheInput(t *testing.T) {
	client, server := plainWebSocket(t)
	_ = client.Write(t.Context(), websocket.MessageText, []byte("hello"))
	if got, err := io.ReadAll(server); len(got) > 0 || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCertificateCountsOnlyFromTheServersOwnOrigin(t *testing.T) {
	pair, certificate := serverPair(t)
	listener := open(t, listen.Options{Certificate: certificate, AskForCertificate: true, WebSocket: true})
	config := pair.Trusted()
	if _, _, err := upgraded(t, listener, config, "https://other.example"); err != nil {
		t.Errorf("another origin without a certificate: %v", err)
	}
	config.Certificates = []tls.Certificate{listentest.NewPair(t, "pump", time.Hour).Certificate}
	_, _, err := upgraded(t, listener, config, "https://other.example")
	wantError(t, err, "403")

	client, server, err := upgraded(t, listener, config, "")
	if err != nil {
		t.Fatal(err)
	}
	_ = client.Write(t.Context(), websocket.MessageBinary, []byte("hello"))
	hears(t, server, "hello")
	if shown := server.(secure).ConnectionState().PeerCertificates; len(shown) != 1 || shown[0].Subject.CommonName != "pump" {
		t.Errorf("the client's certificates are %v", shown)
	}
}

func TestOtherRequestsEndTheConnection(t *testing.T) {
	listener := open(t, listen.Options{WebSocket: true})
	for request, want := range map[string]string{
		"GET / HTTP/1.1\r\nHost: x\r\n\r\n":                        "HTTP/1.1 426 Upgrade Required\r\n",
		"GET / HTTP/1.1\r\nCookie: " + strings.Repeat("x", 20_000): "",
		"\x10\x0c\x00\x04MQTT\x04\x02\x00\x0a\x00\x00":             "",
	} {
		client, server := connect(t, listener, net.Dialer{})
		must(io.WriteString(client, request))
		if got, err := io.ReadAll(server); len(got) > 0 || err != nil {
			t.Errorf("%.20q: got %q, %v; want the end", request, got, err)
		}
		hears(t, client, want)
	}
}
