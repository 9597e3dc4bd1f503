package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	connectionsMetric = "millrace_device_connections"
	// perSource is how many connections share a local address.
	perSource = 4000
	// A device that is turned away tries again after retryAfter, until reconnectLimit is up.
	retryAfter, reconnectLimit = time.Second, time.Minute
)

// sdkFilters are what ThingsBoard's Python SDK subscribes to on each connection.
var sdkFilters = []string{"v1/devices/me/attributes", "v1/devices/me/attributes/response/+", callFilter, "v1/devices/me/rpc/response/+"}

// crowd is devices that connect, subscribe and say no more.
type crowd struct {
	Subject
	devices []*device
	links   []*session
}

// Connections weighs the server with and without idle connections. It then cuts them, and times until all are subscribed again.
func (s Subject) Connections(ctx context.Context, devices int, idle time.Duration) (Figures, error) {
	empty, err := readMetrics(ctx, s.API)
	if err != nil {
		return nil, err
	}
	idlers := newFleet(Options{Devices: devices})
	if err := s.server().prepare(ctx, idlers, s.Progress); err != nil {
		return nil, err
	}
	provisioned, err := readMetrics(ctx, s.API)
	if err != nil {
		return nil, err
	}
	c := &crowd{s, idlers.devices, make([]*session, devices)}
	defer c.cut()
	s.say("connecting them")
	if err := forEach(ctx, devices, c.connect); err != nil {
		return nil, err
	}
	connected, err := c.weigh(ctx, idle)
	if err != nil {
		return nil, err
	}
	s.say("cutting them")
	took, retries, err := c.reconnect(ctx)
	if err != nil {
		return nil, err
	}
	reconnected, err := c.weigh(ctx, idle)
	each := func(after, before usage) float64 {
		return (after.residentBytes - before.residentBytes) / 1e3 / float64(devices)
	}
	return Figures{
		{Name: fmt.Sprintf("Memory of each of %d idle connections", devices), Value: each(connected, provisioned), Unit: "KB", AtMost: 25},
		// Connections can reuse memory that provisioning left free, so this is the upper bound.
		{Name: "The same, with creating its device", Value: each(connected, empty), Unit: "KB"},
		{Name: "All subscribed again after a cut", Value: took.Seconds(), Unit: "s", AtMost: 10},
		{Name: "Failures on the way", Value: float64(retries), Unit: "attempts"},
		{Name: "Memory of each connection after that", Value: each(reconnected, provisioned), Unit: "KB"},
	}, err
}

func (c *crowd) connect(ctx context.Context, i int) (err error) {
	d := c.devices[i]
	c.links[i], err = dial(ctx, c.MQTT, login{token: d.token, filters: sdkFilters, qos: 1, from: c.source(i)})
	if errors.Is(err, syscall.EMFILE) {
		return fmt.Errorf("%w: raise the limit on open files, with ulimit -n", err)
	}
	if err != nil {
		return fmt.Errorf("connect %s to MQTT at %s: %w", d.name, c.MQTT, err)
	}
	return nil
}

// source spreads local connections over Linux's loopback addresses. One address has
// about 28,000 ports, and the search for a free one gets slow once half are taken.
func (c *crowd) source(i int) net.Addr {
	server, err := netip.ParseAddrPort(c.MQTT)
	if err != nil || !server.Addr().Is4() || !server.Addr().IsLoopback() || runtime.GOOS != "linux" {
		return nil
	}
	return &net.TCPAddr{IP: net.IPv4(127, 0, 1, byte(1+i/perSource))}
}

// weigh reads the server's memory after a while, and fails unless it still holds every connection.
func (c *crowd) weigh(ctx context.Context, idle time.Duration) (usage, error) {
	if err := pause(ctx, idle); err != nil {
		return usage{}, err
	}
	var open float64
	if err := scrape(ctx, c.API, map[string]*float64{connectionsMetric: &open}); err != nil {
		return usage{}, err
	}
	if int(open) < len(c.links) {
		return usage{}, fmt.Errorf("%d devices connected, but the server holds %.0f connections", len(c.links), open)
	}
	return readMetrics(ctx, c.API)
}

// cut resets the connections, without a word of MQTT.
func (c *crowd) cut() {
	for i, link := range c.links {
		if link != nil {
			_ = link.Conn.(*net.TCPConn).SetLinger(0)
			_ = link.Close()
			c.links[i] = nil
		}
	}
}

// reconnect has every device dial at the same moment. Its time includes the cut.
func (c *crowd) reconnect(ctx context.Context) (took time.Duration, retries int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, reconnectLimit)
	defer cancel()
	start := time.Now()
	c.cut()
	var failures atomic.Int64
	var all errgroup.Group
	for i := range c.devices {
		all.Go(func() error {
			for {
				err := c.connect(ctx, i)
				if err == nil || pause(ctx, retryAfter) != nil {
					return err
				}
				failures.Add(1)
			}
		})
	}
	err = all.Wait()
	return time.Since(start), failures.Load(), err
}
