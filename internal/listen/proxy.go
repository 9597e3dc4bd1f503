package listen

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/pires/go-proxyproto"
)

// headerTimeout is for a server that asks for the remote address before it sets a deadline, as net/http does.
const headerTimeout = 10 * time.Second

// Proxies are the addresses whose PROXY headers are believed.
type Proxies []netip.Prefix

// ParseProxies reads a list such as "10.0.0.7, 10.1.0.0/24".
func ParseProxies(list string) (proxies Proxies, err error) {
	for _, item := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		network, err := netip.ParsePrefix(item)
		if address, notOne := netip.ParseAddr(item); notOne == nil {
			network, err = address.Unmap().Prefix(address.Unmap().BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%q is neither an IP address nor a range such as 10.1.0.0/24", item)
		}
		if network.Bits() == 0 {
			return nil, fmt.Errorf("%s would let anybody forge an address: name only the proxies", item)
		}
		proxies = append(proxies, network.Masked())
	}
	return proxies, nil
}

func (p Proxies) String() string { return strings.Trim(fmt.Sprint([]netip.Prefix(p)), "[]") }

// wrap leaves a stranger's connection as it is, so that a header on it is only bad input to the server.
func (p Proxies) wrap(conn net.Conn) net.Conn {
	from := ipOf(conn.RemoteAddr())
	if !slices.ContainsFunc(p, func(network netip.Prefix) bool { return network.Contains(from) }) {
		return conn
	}
	// A proxy that added no header would pass on one that its client made up, so that fails at once.
	// Only this machine may leave it out, since Millrace's own commands send none.
	policy := proxyproto.REQUIRE
	if from == ipOf(conn.LocalAddr()) {
		policy = proxyproto.USE
	}
	return proxied{proxyproto.NewConn(conn,
		proxyproto.WithPolicy(policy), proxyproto.ValidateHeader(onlyTCP), proxyproto.SetReadHeaderTimeout(headerTimeout))}
}

func ipOf(address net.Addr) netip.Addr {
	return address.(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
}

// onlyTCP keeps every remote address a *net.TCPAddr.
func onlyTCP(header *proxyproto.Header) error {
	if _, _, isTCP := header.TCPAddrs(); !isTCP && !header.Command.IsLocal() {
		return errors.New("the PROXY header names no TCP client")
	}
	return nil
}

type proxied struct{ *proxyproto.Conn }

// CloseWrite lets a server hang up without a reset, which could destroy its last words.
func (p proxied) CloseWrite() error { return p.Raw().(*net.TCPConn).CloseWrite() }
