// Package listen puts TLS, WebSocket and the PROXY protocol under servers that know only net.Listener.
//
// Accept never waits for a client. Headers and handshakes are read on a
// connection's first Read, and so within whatever deadline its server has set.
package listen

import (
	"crypto/tls"
	"net"
)

// Options name the layers above TCP, from the bottom. The zero value is plain TCP.
type Options struct {
	// Proxies send a PROXY header ahead of each connection.
	Proxies Proxies
	// Certificate turns TLS on. Connections then have the method ConnectionState() tls.ConnectionState.
	Certificate *Certificate
	// AskForCertificate asks clients for theirs, and requires none. TLS proves that a client
	// holds the key of the one it shows. Whether to trust it is left to the server.
	AskForCertificate bool
	// WebSocket carries MQTT's bytes in binary messages.
	WebSocket bool
}

// Open listens on a TCP address.
func Open(address string, options Options) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	if len(options.Proxies) > 0 {
		listener = layer{listener, options.Proxies.wrap}
	}
	if options.Certificate != nil {
		config := &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: options.Certificate.forHandshake}
		if options.AskForCertificate {
			config.ClientAuth = tls.RequestClientCert
		}
		listener = tls.NewListener(listener, config)
	}
	if options.WebSocket {
		listener = layer{listener, newWebSocket}
	}
	return listener, nil
}

// layer wraps each connection of the listener below.
type layer struct {
	net.Listener
	wrap func(net.Conn) net.Conn
}

func (l layer) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.wrap(conn), nil
}
