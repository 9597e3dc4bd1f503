package device

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// maxAwaited bounds the unregistered names that a connection remembers. One that it forgets connects with its next message.
const maxAwaited = 20_000

// gateway is the devices behind one connection. Each connection has its own, so the end of
// an old one takes nothing from a new one. It is safe for concurrent use.
type gateway struct {
	service    *Service
	id, tenant uuid.UUID
	peer       Peer
	// stopCommands ends those for devices that have not been named on this connection.
	stopCommands func()

	mu sync.Mutex
	// links is nil once the connection has ended.
	links map[uuid.UUID]*link
	// awaited has, by folded code, the names that a lane is about to register.
	awaited map[string]string
	// relayed spares each device of a batch a look at the clock: the next tick counts it as the gateway's activity.
	relayed bool
	// shared is the time of the last activity that has been counted for the devices.
	shared int64
}

// link is a device's connection through a gateway.
type link struct {
	gateway *gateway
	device  uuid.UUID
	// name is what the gateway calls the device, which may be an alias.
	name          atomic.Pointer[string]
	calls, pushes lease
}

func (s *Session) asGateway() *gateway {
	if s.gateway == nil {
		id := s.device.ID
		s.gateway = &gateway{
			service: s.service, id: id, tenant: s.device.TenantID, peer: s.peer, links: map[uuid.UUID]*link{},
			stopCommands: s.service.platform.Calls.ListenAsGateway(id, s.peer),
		}
		s.service.gateways.add(id, s.gateway)
	}
	return s.gateway
}

func (g *gateway) close() {
	g.service.gateways.remove(g.id, g)
	g.stopCommands()
	g.countActivity()
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, l := range g.links {
		l.end()
	}
	g.links, g.awaited = nil, nil
}

// named connects a device that a message names; uuid.Nil if it is not registered yet. It runs for each device of each batch.
func (g *gateway) named(device uuid.UUID, name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.relayed = true; device == uuid.Nil {
		g.await(name)
	} else {
		g.connect(device, name)
	}
}

func (g *gateway) await(name string) {
	// Registration is followed under the same lock, so a device that is not found now is not missed.
	switch device, err := g.service.platform.Entities.Directory.DeviceByCode(g.tenant, name); {
	case device != nil:
		g.connect(device.ID, name)
	case err == nil && g.awaited[model.FoldCode(name)] == "" && entity.CheckName(name) == nil:
		if g.awaited == nil || len(g.awaited) >= maxAwaited {
			g.awaited = map[string]string{}
		}
		name = strings.Clone(name)
		g.awaited[model.FoldCode(name)] = name
	}
}

// forget is for a name that the gateway disconnects before a lane has registered it.
func (g *gateway) forget(name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.awaited, model.FoldCode(name))
}

func (g *gateway) connectRegistered(devices []uuid.UUID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, id := range devices {
		device := g.service.inTenant(g.tenant, id)
		if device == nil {
			continue
		}
		if name, awaited := g.awaited[model.FoldCode(device.Name)]; awaited {
			g.connect(id, name)
		}
	}
}

// connect is called with mu held.
func (g *gateway) connect(id uuid.UUID, name string) {
	if l := g.links[id]; l != nil {
		if *l.name.Load() != name {
			l.name.Store(new(strings.Clone(name)))
		}
		return
	}
	if g.links == nil || id == g.id {
		return
	}
	s, l := g.service, &link{gateway: g, device: id}
	l.name.Store(new(strings.Clone(name)))
	// The link is listed before the look, so that a device which leaves at this moment is missed by neither.
	s.links.add(id, l)
	device := s.inTenant(g.tenant, id)
	if device == nil {
		s.links.remove(id, l)
		return
	}
	g.links[id] = l
	if delete(g.awaited, model.FoldCode(name)); len(g.awaited) == 0 {
		g.awaited = nil
	}
	s.platform.Activity.Connected(id)
	l.pushes = s.watchShared(id, func(change any) { g.peer.Push(true, encode(relayed{*l.name.Load(), change})) })
	l.lead(device)
}

// announce is connect for a gateway that says so itself. It takes the calls back if another gateway has connected the device since.
func (g *gateway) announce(device *model.Device, name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.links[device.ID]
	if g.connect(device.ID, name); l != nil {
		l.lead(device)
	}
}

func (g *gateway) disconnect(device uuid.UUID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if l := g.links[device]; l != nil {
		delete(g.links, device)
		l.end()
	}
}

// countActivity counts what the gateway relays for the gateway, and with overwriteActivityTime the reverse.
func (g *gateway) countActivity() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.relayed {
		g.relayed = false
		g.service.seen(g.id)
	}
	if self := g.service.inTenant(g.tenant, g.id); self == nil || !self.OverwritesActivity {
		return
	}
	activity := g.service.platform.Activity
	if seen := activity.LastSeen(g.id); seen > g.shared {
		g.shared = seen
		for device := range g.links {
			activity.Seen(device, seen)
		}
	}
}

// lead makes this the newest way to the device.
func (l *link) lead(device *model.Device) {
	s := l.gateway.service
	l.calls.replace(s.platform.Calls.Listen(device.ID, l))
	s.lastGateways.note(device, l.gateway.id)
}

func (l *link) end() {
	l.calls.replace(nil)
	l.pushes.replace(nil)
	l.gateway.service.links.remove(l.device, l)
	l.gateway.service.platform.Activity.Disconnected(l.device)
}

// Call implements rpc.Listener.
func (l *link) Call(ctx context.Context, call model.RPC, written func()) error {
	call.Gateway, call.DeviceName = l.gateway.id, *l.name.Load()
	return l.gateway.peer.Call(ctx, call, written)
}
