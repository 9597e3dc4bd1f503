package device

import (
	"cmp"
	"context"
	"maps"
	"sync"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// lastGateways gathers the changes of lastConnectedGateway, so that a gateway with thousands of devices
// waits for none of them. What a crash loses is noted again when the device next connects.
type lastGateways struct {
	mu        sync.Mutex
	unwritten map[uuid.UUID]uuid.UUID // by device
}

func (l *lastGateways) note(device *model.Device, gateway uuid.UUID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, changing := l.unwritten[device.ID]; !changing && device.LastGateway == gateway {
		return
	}
	if l.unwritten == nil {
		l.unwritten = map[uuid.UUID]uuid.UUID{}
	}
	l.unwritten[device.ID] = gateway
}

func (l *lastGateways) of(device *model.Device) uuid.UUID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.unwritten[device.ID], device.LastGateway)
}

func (l *lastGateways) write(ctx context.Context, entities *entity.Service) error {
	l.mu.Lock()
	written := maps.Clone(l.unwritten)
	l.mu.Unlock()
	if err := entities.SetLastGateways(ctx, written); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.unwritten, func(device, gateway uuid.UUID) bool { return written[device] == gateway })
	if len(l.unwritten) == 0 {
		l.unwritten = nil
	}
	return nil
}
