package redislatest

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/latest"
)

// Replace implements latest.Store. It changes nothing while Redis is down: after a restart, a
// value that only Redis still had would pass for one that is ahead, and stay.
func (s *Store) Replace(ctx context.Context, entity uuid.UUID, replacements []latest.Replacement) error {
	if len(replacements) == 0 {
		return nil
	}
	row := latest.Row{Entity: entity}
	for _, replacement := range replacements {
		row.Values = append(row.Values, latest.Entry{Key: replacement.Key})
	}
	return s.staleIfFailed(s.whileClaimed(ctx, []uuid.UUID{entity}, func() error {
		if err := s.removeKeys(ctx, row); err != nil {
			return err
		}
		if err := s.local.Replace(ctx, entity, replacements); err != nil {
			return err
		}
		return s.sendRows(ctx, []latest.Row{row})
	}))
}

// removeKeys takes the row's keys out of a claimed entity's hash.
func (s *Store) removeKeys(ctx context.Context, row latest.Row) error {
	ahead, _ := s.ledger.leadOf(row.Entity)
	commands := s.server.client.Pipeline()
	for entries := range slices.Chunk(row.Values, commandFields) {
		keys := make([]string, len(entries))
		for i := range entries {
			keys[i] = entries[i].Key
			delete(ahead, keys[i])
		}
		commands.HDel(ctx, keyOf(valuesPrefix, row.Entity), keys...)
	}
	return s.server.write(ctx, commands)
}
