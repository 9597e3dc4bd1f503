package listen_test

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/listen"
	"github.com/millrace/millrace/internal/listen/listentest"
)

const patience = 30 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T, options listen.Options) net.Listener {
	listener := must(listen.Open("127.0.0.1:0", options))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// connect gives both ends of a connection on which nothing has been said.
func connect(t *testing.T, listener net.Listener, dialer net.Dialer) (client, server net.Conn) {
	client, server = must(dialer.Dial("tcp", listener.Addr().String())), must(listener.Accept())
	for _, end := range []net.Conn{client, server} {
		_ = end.SetDeadline(time.Now().Add(patience))
		t.Cleanup(func() { _ = end.Close() })
	}
	return client, server
}

func hears(t *testing.T, conn io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		t.Fatalf("got %.80q, %v; want %.80q", got, err, want)
	}
}

func serverPair(t *testing.T) (listentest.Pair, *listen.Certificate) {
	pair := listentest.NewPair(t, "server", time.Hour)
	return pair, must(listen.LoadCertificate(pair.CertFile, pair.KeyFile))
}

type secure interface{ ConnectionState() tls.ConnectionState }

func TestSilentClientsHoldUpNeitherAcceptNorADeadline(t *testing.T) {
	_, certificate := serverPair(t)
	proxies := must(listen.ParseProxies("127.0.0.1"))
	for name, options := range map[string]listen.Options{
		"tls":       {Certificate: certificate},
		"websocket": {WebSocket: true},
		"proxy":     {Proxies: proxies},
		"all":       {Proxies: proxies, Certificate: certificate, WebSocket: true},
	} {
		t.Run(name, func(t *testing.T) {
			client, server := connect(t, open(t, options), net.Dialer{})
			if _, has := server.(secure); has != (options.Certificate != nil) {
				t.Errorf("has ConnectionState: %t", has)
			}
			_ = server.SetDeadline(time.Now().Add(20 * time.Millisecond))
			if _, err := server.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("Read() = %v; want a timeout", err)
			}
			_ = server.Close()
			if _, err := io.ReadAll(client); err != nil {
				t.Errorf("the client sees %v; want the end", err)
			}
		})
	}
}

func TestClientCertificateIsAskedForButNeitherNeededNorJudged(t *testing.T) {
	pair, certificate := serverPair(t)
	listener := open(t, listen.Options{Certificate: certificate, AskForCertificate: true})
	expired := listentest.NewPair(t, "pump", -time.Hour)
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for _, shown := range [][]tls.Certificate{nil, {expired.Certificate}} {
			client, server := connect(t, listener, net.Dialer{})
			config := pair.Trusted()
			config.Certificates, config.MaxVersion = shown, version
			go func() { _, _ = tls.Client(client, config).Write([]byte("hello")) }()
			hears(t, server, "hello")
			if got := server.(secure).ConnectionState(); got.Version != version || len(got.PeerCertificates) != len(shown) {
				t.Errorf("version %x with %d certificates; want %x with %d", got.Version, len(got.PeerCertificates), version, len(shown))
			}
		}
	}
}

func TestTLS11IsRefused(t *testing.T) {
	pair, certificate := serverPair(t)
	client, server := connect(t, open(t, listen.Options{Certificate: certificate}), net.Dialer{})
	go func() { _, _ = io.Copy(io.Discard, server) }()
	config := pair.Trusted()
	config.MinVersion, config.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	wantError(t, tls.Client(client, config).Handshake(), "protocol version")
}
