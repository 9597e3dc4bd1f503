package cmd

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/urfave/cli/v3"

	"github.com/millrace/millrace/internal/app"
	"github.com/millrace/millrace/internal/health"
	"github.com/millrace/millrace/internal/listen"
)

const proxiesFlag = "proxy-protocol-from"

// endpoint is a listener that a flag asks for.
type endpoint struct {
	flag, address string
	// label and scheme come before its address in the banner.
	label, scheme        string
	mqtt, tls, webSocket bool
}

// furtherEndpoints are off until they are given an address.
var furtherEndpoints = []endpoint{
	{flag: "https", label: "HTTPS", scheme: "https://", tls: true},
	{flag: "mqtts", label: "MQTTS", scheme: "mqtts://", mqtt: true, tls: true},
	{flag: "mqtt-ws", label: "MQTT/WS", scheme: "ws://", mqtt: true, webSocket: true},
	{flag: "mqtt-wss", label: "MQTT/WSS", scheme: "wss://", mqtt: true, tls: true, webSocket: true},
}

// network is how the server is reached.
type network struct {
	http, mqtt        string
	further           []endpoint
	certFile, keyFile string
	proxies           listen.Proxies
}

func networkFlags() []cli.Flag {
	flag := func(name, usage string) cli.Flag {
		return &cli.StringFlag{Name: name, Sources: variable(name), Category: "TLS, WebSocket and proxies", Usage: usage, Config: cli.StringConfig{TrimSpace: true}}
	}
	return []cli.Flag{
		flag("https", "the `ADDRESS` of the REST API over TLS, such as :8443"),
		flag("mqtts", "the `ADDRESS` of MQTT over TLS, such as :8883"),
		flag("mqtt-ws", "the `ADDRESS` of MQTT over WebSocket, such as :8083"),
		flag("mqtt-wss", "the `ADDRESS` of MQTT over WebSocket and TLS, such as :8084"),
		flag("tls-cert", "a PEM `FILE` of the server's certificate and its chain; a renewal needs no restart"),
		flag("tls-key", "a PEM `FILE` of its private key"),
		flag(proxiesFlag, "the proxies' `ADDRESSES` or ranges, with commas between, whose connections begin with a PROXY header"),
	}
}

func readNetwork(command *cli.Command) (n network, err error) {
	n = network{http: command.String("http"), mqtt: command.String("mqtt"), certFile: command.String("tls-cert"), keyFile: command.String("tls-key")}
	if (n.certFile == "") != (n.keyFile == "") {
		return n, errors.New("give both --tls-cert and --tls-key; they may name the same file")
	}
	for _, e := range furtherEndpoints {
		if e.address = command.String(e.flag); e.address == "" {
			continue
		}
		if e.tls && n.certFile == "" {
			return n, fmt.Errorf("--%s needs a certificate: give --tls-cert FILE and --tls-key FILE", e.flag)
		}
		n.further = append(n.further, e)
	}
	if n.proxies, err = listen.ParseProxies(command.String(proxiesFlag)); err != nil {
		return n, fmt.Errorf("--%s: %w", proxiesFlag, err)
	}
	return n, nil
}

// endpoints begin with plain HTTP and plain MQTT, which are always on.
func (n network) endpoints() []endpoint {
	return append([]endpoint{
		{flag: "http", address: n.http, label: "HTTP", scheme: "http://"},
		{flag: "mqtt", address: n.mqtt, label: "MQTT", mqtt: true},
	}, n.further...)
}

// loadCertificate gives nil if there is to be none.
func (n network) loadCertificate() (certificate *listen.Certificate, err error) {
	if n.certFile == "" {
		return nil, nil
	}
	if certificate, err = listen.LoadCertificate(n.certFile, n.keyFile); err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return certificate, nil
}

// open gives a listener for each of the endpoints, in their order.
func (n network) open(certificate *listen.Certificate) (listeners []app.Listener, err error) {
	for _, e := range n.endpoints() {
		options := listen.Options{Proxies: n.proxies, WebSocket: e.webSocket}
		if e.tls {
			options.Certificate, options.AskForCertificate = certificate, e.mqtt
		}
		listener, err := e.open(options)
		if err != nil {
			closeListeners(listeners)
			return nil, err
		}
		listeners = append(listeners, app.Listener{Listener: listener, MQTT: e.mqtt})
	}
	return listeners, nil
}

func closeListeners(listeners []app.Listener) {
	for _, listener := range listeners {
		_ = listener.Close() // its server may have closed it
	}
}

func (e endpoint) open(options listen.Options) (net.Listener, error) {
	listener, err := listen.Open(e.address, options)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --%s HOST:PORT", err, e.flag)
	}
	return listener, nil
}

func (n network) describeProxies() string {
	return "the PROXY protocol is taken from " + n.proxies.String()
}

// checks are the doctor's.
func (n network) checks(running bool) (checks []health.Server) {
	for _, e := range n.endpoints() {
		checks = append(checks, health.Server{Name: e.flag, Check: func(context.Context) (string, error) {
			if running {
				return e.address + " was not tried, since the server is running", nil
			}
			opened, err := e.open(listen.Options{})
			if err != nil {
				return "", err
			}
			return e.address + " is free", opened.Close()
		}})
	}
	if n.certFile != "" {
		checks = append(checks, health.Server{Name: "certificate", Check: func(context.Context) (string, error) {
			certificate, err := n.loadCertificate()
			if err != nil {
				return "", err
			}
			return certificate.Check()
		}})
	}
	if len(n.proxies) > 0 {
		checks = append(checks, health.Server{Name: "proxies", Check: func(context.Context) (string, error) { return n.describeProxies(), nil }})
	}
	return checks
}
