package redislatest

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/google/uuid"
)

const (
	lookEvery = time.Second
	// groupValues ends a rebuild's group early, since writes to its entities wait for it.
	groupValues = 4096
)

// keeper is the background work: it rebuilds Redis, and applies deletions and renames.
type keeper struct {
	*Store
	witness witness
	// names is what Redis lists. It is nil while that is not known.
	names    map[deviceName]uuid.UUID
	namesDue time.Time
}

func (k *keeper) run(ctx context.Context) {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for failing := false; ctx.Err() == nil; {
		err := k.tend(ctx)
		if err != nil {
			k.stale.Store(true)
			if !failing && ctx.Err() == nil {
				slog.Warn("cannot keep the latest values in Redis; it will be rebuilt", "error", err)
			}
		}
		failing = err != nil
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (k *keeper) tend(ctx context.Context) error {
	intact, err := k.witness.intact(ctx, k.server)
	if err != nil {
		return err
	}
	if k.stale.Swap(false) || !intact {
		k.names = nil
		if err := k.rebuild(ctx); err != nil {
			return err
		}
	}
	if directory := k.directory.Load(); directory != nil {
		if err := k.follow(ctx, *directory); err != nil {
			return err
		}
	}
	for group := range slices.Chunk(k.ledger.allDeleted(), groupEntities) {
		if err := k.repair(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

func (k *keeper) repair(ctx context.Context, group []uuid.UUID) error {
	return k.whileClaimed(ctx, group, func() error { return k.reconcile(ctx, group) })
}

// rebuild compares every entity with Redis.
func (k *keeper) rebuild(ctx context.Context) error {
	began := time.Now()
	var group []uuid.UUID
	var entities, size int
	for id, err := range k.local.Entities(ctx) {
		if err != nil {
			return err
		}
		values, err := k.local.Read(ctx, id)
		if err != nil {
			return err
		}
		group, entities, size = append(group, id), entities+1, size+len(values)
		if len(group) == groupEntities || size >= groupValues {
			if err := k.repair(ctx, group); err != nil {
				return err
			}
			group, size = group[:0], 0
		}
	}
	if err := k.repair(ctx, group); err != nil {
		return err
	}
	slog.Info("Redis has the latest values", "entities", entities, "took", time.Since(began).Round(time.Millisecond))
	return nil
}
