// Package latest is the contract of the store of latest values. Backends are
// in its subpackages, and each passes latesttest.
package latest

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

// Store keeps the newest reading of each key. Methods may run concurrently.
type Store interface {
	// Write keeps each value that supersedes the one held. They are readable
	// at once, and durable after the next Sync. It keeps no reference to rows.
	Write(ctx context.Context, rows []Row) error
	// Sync makes every finished Write durable.
	Sync(ctx context.Context) error
	// Read returns those of the keys that have a value; with no keys, all.
	Read(ctx context.Context, entity uuid.UUID, keys ...string) (map[string]model.Newest, error)
	// Delete forgets an entity.
	Delete(ctx context.Context, entity uuid.UUID) error
	Close() error
}

// CopyError means that the store has taken a write, and that only its copy for other programs is behind.
type CopyError struct{ Cause error }

func (e CopyError) Error() string { return e.Cause.Error() }

func (e CopyError) Unwrap() error { return e.Cause }

// Row is new values of one entity.
type Row struct {
	Entity uuid.UUID
	Values []Entry
}

// Entry is a new value of one key.
type Entry struct {
	Key string
	model.Newest
}
