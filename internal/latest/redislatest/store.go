// Package redislatest keeps a copy of the latest values in Redis, for other
// programs to read. docs/redis.md has the layout.
//
// The embedded store stays the durable copy and answers every read. Whatever
// goes to Redis is read from it while the entity is claimed, so writes and
// rebuilds cannot overtake each other, and Redis needs no script to order them.
package redislatest

import (
	"context"
	"crypto/tls"
	"errors"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/model"
)

// Options says how to reach Redis.
type Options struct {
	// URL has the scheme redis, redis+sentinel or redis+cluster; for TLS, rediss in place of redis.
	URL string
	// TLS may be nil. It has the roots for a rediss URL.
	TLS *tls.Config
}

// Local is the durable copy.
type Local interface {
	latest.Store
	// Entities yields each entity that has values. The store may be used meanwhile.
	Entities(ctx context.Context) iter.Seq2[uuid.UUID, error]
}

// Directory finds a device, and gives nil for one that does not exist.
type Directory = func(uuid.UUID) *model.Device

// Store implements latest.Store.
type Store struct {
	local     Local
	server    *server
	ledger    *ledger
	directory atomic.Pointer[Directory]
	// stale says that Redis may lack something, and asks for a rebuild.
	stale atomic.Bool

	stop    context.CancelFunc
	keeping sync.WaitGroup
}

var _ latest.Store = (*Store)(nil)

// Open starts to keep Redis level with local, which the Store then owns and
// closes. With a nil local it changes nothing in Redis, and serves only Check,
// Notify and Listen.
func Open(options Options, local Local) (*Store, error) {
	server, err := newServer(options)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{local: local, server: server, ledger: newLedger(), stop: stop}
	if local != nil {
		s.keeping.Go(func() { (&keeper{Store: s}).run(ctx) })
	}
	return s, nil
}

// UseDirectory is to be called once all devices are loaded. From then on the
// Store lists them by name, and removes from Redis those that no longer exist.
func (s *Store) UseDirectory(directory Directory) { s.directory.Store(&directory) }

// Write implements latest.Store. When Redis fails, the values are still readable.
func (s *Store) Write(ctx context.Context, rows []latest.Row) error {
	if err := s.local.Write(ctx, rows); err != nil {
		return err
	}
	if err := s.staleIfFailed(s.forward(ctx, rows)); err != nil {
		return latest.CopyError{Cause: err}
	}
	return nil
}

func (s *Store) staleIfFailed(err error) error {
	if err != nil {
		s.stale.Store(true)
	}
	return err
}

// Sync implements latest.Store.
func (s *Store) Sync(ctx context.Context) error { return s.local.Sync(ctx) }

// Read implements latest.Store, without Redis.
func (s *Store) Read(ctx context.Context, entity uuid.UUID, keys ...string) (map[string]model.Newest, error) {
	return s.local.Read(ctx, entity, keys...)
}

// ReadKey implements latest.Store, without Redis.
func (s *Store) ReadKey(ctx context.Context, entities []uuid.UUID, key string) ([]model.Newest, error) {
	return s.local.ReadKey(ctx, entities, key)
}

// Delete implements latest.Store. Redis follows in the background.
func (s *Store) Delete(ctx context.Context, entities ...uuid.UUID) error {
	if err := s.local.Delete(ctx, entities...); err != nil {
		return err
	}
	s.ledger.markDeleted(entities...)
	return nil
}

// Observe implements latest.Store.
func (s *Store) Observe(observer latest.Observer) { s.local.Observe(observer) }

// Close closes the local store too.
func (s *Store) Close() error {
	s.stop()
	// Closing the connections frees a rebuild that waits for an answer.
	err := s.server.client.Close()
	s.keeping.Wait()
	if s.local != nil {
		err = errors.Join(err, s.local.Close())
	}
	return err
}
