package listen

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/coder/websocket"
)

const (
	maxUpgradeBytes = 16 << 10
	// bufferBytes is the size of the buffers that each connection keeps. Longer messages pass through in parts.
	bufferBytes = 1 << 10
)

// upgrade answers the HTTP request that opens a WebSocket, on any path. It does without
// an http.Server, so that the MQTT server's deadline and its cap on strangers cover the request too.
func upgrade(socket net.Conn) (*websocket.Conn, error) {
	// websocket.Accept points the reader back at the socket, which lifts the limit.
	in := bufio.NewReaderSize(io.LimitReader(socket, maxUpgradeBytes), bufferBytes)
	request, err := http.ReadRequest(in)
	if err != nil {
		return nil, fmt.Errorf("read the WebSocket request: %w", err)
	}
	answer := &upgradeAnswer{bufio.NewReadWriter(in, bufio.NewWriterSize(socket, bufferBytes)), socket, http.Header{}}
	conn, err := websocket.Accept(answer, request, &websocket.AcceptOptions{
		Subprotocols: []string{"mqtt", "mqttv3.1"},
		// A page of any origin may connect, since it must know the credentials.
		// A certificate is different: the browser would show it for any page.
		InsecureSkipVerify: !showsCertificate(socket),
	})
	if err := cmp.Or(err, answer.Flush()); err != nil {
		return nil, err
	}
	conn.SetReadLimit(-1) // messages are streamed, and the MQTT server limits packets
	return conn, nil
}

func showsCertificate(socket net.Conn) bool {
	secure, ok := socket.(*tls.Conn)
	return ok && len(secure.ConnectionState().PeerCertificates) > 0
}

// upgradeAnswer is the http.ResponseWriter of that one request. A failure to write shows in Flush.
type upgradeAnswer struct {
	*bufio.ReadWriter
	socket net.Conn
	header http.Header
}

func (a *upgradeAnswer) Header() http.Header { return a.header }

func (a *upgradeAnswer) WriteHeader(status int) {
	_, _ = fmt.Fprintf(a, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	_ = a.header.Write(a)
	_, _ = a.WriteString("\r\n")
}

func (a *upgradeAnswer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return a.socket, a.ReadWriter, nil
}
