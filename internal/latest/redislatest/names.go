package redislatest

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"
)

// restPerDevice spaces the searches for renamed devices, so that they stay cheap in a large fleet.
const restPerDevice = 100 * time.Microsecond

type deviceName struct {
	tenant uuid.UUID
	name   string
}

// follow keeps Redis in step with the directory of devices.
func (k *keeper) follow(ctx context.Context, directory Directory) error {
	if k.names == nil {
		if err := k.markStrangers(ctx, directory); err != nil {
			return err
		}
		if err := k.loadNames(ctx); err != nil {
			return err
		}
	} else if time.Now().Before(k.namesDue) {
		return nil
	}
	err := k.updateNames(ctx, directory)
	k.namesDue = time.Now().Add(time.Duration(len(k.names)) * restPerDevice)
	return err
}

// markStrangers finds the hashes of devices that were deleted before a
// restart, or that an old snapshot has brought back.
func (k *keeper) markStrangers(ctx context.Context, directory Directory) error {
	return k.server.eachKey(ctx, valuesPrefix, func(key string) error {
		id, ok := idIn(key, valuesPrefix)
		if _, compared := k.ledger.leadOf(id); ok && !compared && directory(id) == nil {
			k.ledger.markDeleted(id)
		}
		return nil
	})
}

func (k *keeper) loadNames(ctx context.Context) error {
	k.names = map[deviceName]uuid.UUID{}
	return k.server.eachKey(ctx, namesPrefix, func(key string) error {
		tenant, ok := idIn(key, namesPrefix)
		if !ok {
			return nil
		}
		return k.server.eachField(ctx, key, 0, func(name, id string) {
			k.names[deviceName{tenant, name}], _ = uuid.Parse(id) // a bad id names no device, and is removed
		})
	})
}

func (k *keeper) updateNames(ctx context.Context, directory Directory) error {
	commands := k.server.client.Pipeline()
	for listed, id := range k.names {
		if device := directory(id); device == nil || listed != (deviceName{device.TenantID, device.Name}) {
			delete(k.names, listed)
			commands.HDel(ctx, keyOf(namesPrefix, listed.tenant), listed.name)
		}
		if err := k.sendIfFull(ctx, commands); err != nil {
			return err
		}
	}
	for _, id := range k.ledger.allCompared() {
		if device := directory(id); device != nil && k.names[deviceName{device.TenantID, device.Name}] != id {
			k.names[deviceName{device.TenantID, device.Name}] = id
			commands.HSet(ctx, keyOf(namesPrefix, device.TenantID), device.Name, id.String())
		}
		if err := k.sendIfFull(ctx, commands); err != nil {
			return err
		}
	}
	return k.server.write(ctx, commands)
}

func (k *keeper) sendIfFull(ctx context.Context, commands redis.Pipeliner) error {
	if commands.Len() < commandFields {
		return nil
	}
	return k.server.write(ctx, commands)
}
