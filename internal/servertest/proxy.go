package servertest

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Proxy stands before a server, and can make it slow or silent.
type Proxy struct {
	Address string

	delay atomic.Int64
	// Held for writing while the proxy hangs.
	requests, answers sync.RWMutex
	resume            func()

	mu    sync.Mutex
	conns []net.Conn
}

// NewProxy passes connections on to an address until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := &Proxy{Address: listener.Addr().String(), resume: func() {}}
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
		p.Resume()
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.serve(t.Context(), client, target)
		}
	}()
	return p
}

func (p *Proxy) serve(ctx context.Context, client net.Conn, target string) {
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	p.mu.Lock()
	p.conns = append(p.conns, client, server)
	p.mu.Unlock()
	go pass(server, client, &p.requests, new(atomic.Int64))
	pass(client, server, &p.answers, &p.delay)
}

func pass(to, from net.Conn, gate *sync.RWMutex, delay *atomic.Int64) {
	defer to.Close()
	for buffer := make([]byte, 256<<10); ; {
		count, err := from.Read(buffer)
		if err != nil {
			return
		}
		time.Sleep(time.Duration(delay.Load()))
		gate.RLock()
		_, err = to.Write(buffer[:count])
		gate.RUnlock()
		if err != nil {
			return
		}
	}
}

// Delay makes each answer so much later.
func (p *Proxy) Delay(delay time.Duration) { p.delay.Store(int64(delay)) }

// Hang takes connections and passes nothing on.
func (p *Proxy) Hang() {
	p.requests.Lock()
	p.resume = sync.OnceFunc(p.requests.Unlock)
}

// Mute passes requests on, and no answers.
func (p *Proxy) Mute() {
	p.answers.Lock()
	p.resume = sync.OnceFunc(p.answers.Unlock)
}

// Resume ends Hang or Mute. What was held back then arrives.
func (p *Proxy) Resume() { p.resume() }

// Cut closes the open connections.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns = nil
}
