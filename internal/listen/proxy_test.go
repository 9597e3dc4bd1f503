package listen_test

import (
	"crypto/tls"
	"net"
	"runtime"
	"testing"

	"github.com/pires/go-proxyproto"

	"github.com/millrace/millrace/internal/listen"
)

var farDevice = &net.TCPAddr{IP: net.IPv4(192, 0, 2, 7), Port: 4711}

func header(version byte, source net.Addr) string {
	return string(must(proxyproto.HeaderProxyFromAddrs(version, source, source).Format()))
}

func TestOnlyNamedProxiesAreBelieved(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs several loopback addresses")
	}
	const self, proxy, stranger = "127.0.0.1", "127.0.0.9", "127.0.0.2"
	listener := open(t, listen.Options{Proxies: must(listen.ParseProxies("127.0.0.1, 127.0.0.8/30"))})
	for name, c := range map[string]struct{ from, header, wantAddress, wantData string }{
		"version 1":        {proxy, header(1, farDevice), "192.0.2.7", "hello"},
		"version 2":        {proxy, header(2, farDevice), "192.0.2.7", "hello"},
		"IPv6":             {proxy, "PROXY TCP6 2001:db8::7 2001:db8::1 4711 1883\r\n", "2001:db8::7", "hello"},
		"health check":     {proxy, "PROXY UNKNOWN\r\n", proxy, "hello"},
		"no header":        {proxy, "", proxy, ""},
		"broken header":    {proxy, "PROXY TCP4 192.0.2\r\n", proxy, ""},
		"not TCP":          {proxy, header(2, &net.UDPAddr{IP: farDevice.IP, Port: 1}), proxy, ""},
		"own command":      {self, "", self, "hello"},
		"local proxy":      {self, header(1, farDevice), "192.0.2.7", "hello"},
		"stranger":         {stranger, "", stranger, "hello"},
		"stranger's claim": {stranger, header(1, farDevice), stranger, "PROXY"},
	} {
		t.Run(name, func(t *testing.T) {
			client, server := connect(t, listener, net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(c.from)}})
			must(client.Write([]byte(c.header + "hello")))
			got := make([]byte, 5)
			n, err := server.Read(got)
			if from := server.RemoteAddr().(*net.TCPAddr).IP.String(); string(got[:n]) != c.wantData || from != c.wantAddress {
				t.Errorf("got %q, %v from %s; want %q from %s", got[:n], err, from, c.wantData, c.wantAddress)
			}
		})
	}
}

func TestHeaderComesBeforeTLS(t *testing.T) {
	pair, certificate := serverPair(t)
	client, server := connect(t, open(t, listen.Options{Proxies: must(listen.ParseProxies("127.0.0.1")), Certificate: certificate}), net.Dialer{})
	must(client.Write([]byte(header(2, farDevice))))
	go func() { _, _ = tls.Client(client, pair.Trusted()).Write([]byte("hello")) }()
	hears(t, server, "hello")
	if server.RemoteAddr().String() != farDevice.String() || !server.(secure).ConnectionState().HandshakeComplete {
		t.Errorf("the client is %s", server.RemoteAddr())
	}
}

func TestParseProxies(t *testing.T) {
	if got := must(listen.ParseProxies(" 10.0.0.7,10.1.0.9/24 ::1, ::ffff:10.0.0.8")).String(); got != "10.0.0.7/32 10.1.0.0/24 ::1/128 10.0.0.8/32" {
		t.Errorf("got %s", got)
	}
	for list, want := range map[string]string{"true": `"true" is neither`, "10.0.0.7:80": "neither", "10.0.0.1, 0.0.0.0/0": "anybody", "::/0": "anybody"} {
		_, err := listen.ParseProxies(list)
		wantError(t, err, want)
	}
}
