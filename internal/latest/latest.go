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
	// ReadKey returns one key's value for each of many entities, by index: the zero Newest where
	// there is none. Asked again and again it is fast, and it holds no writer up.
	ReadKey(ctx context.Context, entities []uuid.UUID, key string) ([]model.Newest, error)
	// Replace deletes values, or moves them back. It is durable when it returns.
	Replace(ctx context.Context, entity uuid.UUID, replacements []Replacement) error
	// Delete forgets entities. It is durable when it returns.
	Delete(ctx context.Context, entities ...uuid.UUID) error
	// Observe sets the one observer.
	Observe(observer Observer)
	Close() error
}

// Replacement puts New in the place of a key's value if that is still Old, so that it
// undoes no write that came between. The zero New deletes the key.
type Replacement struct {
	Key      string
	Old, New model.Newest
}

// Observer hears of changes in the order in which they are made. It is called
// under the store's lock, and so must be quick and must not call the store.
type Observer interface {
	// Watches tells whether an entity's changes are wanted.
	Watches(entity uuid.UUID) bool
	// Changed gets the values whose time or content is new, and the zero Newest for
	// a deleted key. It may keep their strings, but not the slice.
	Changed(entity uuid.UUID, changes []Entry)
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
