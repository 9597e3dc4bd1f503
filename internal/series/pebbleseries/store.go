// Package pebbleseries is the embedded time-series store. A write goes to a log
// file and to the head, in memory. A full head is sealed in the background into
// columnar chunks in Pebble. docs/storage.md describes the format.
package pebbleseries

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/pebbledb"
	"github.com/millrace/millrace/internal/series"
)

const (
	format = 1
	// headBytes is the memory of a full head. One fills while another is sealed.
	headBytes = 24 << 20
)

var errClosed = errors.New("the series store is closed")

// Store implements series.Store.
type Store struct {
	db        *pebble.DB
	logs      logDir
	headLimit int

	// inUse is read-locked through every call, since Pebble panics once it is closed.
	inUse  sync.RWMutex
	closed bool

	// wake and stop reach the background sealer, which closes stopped as it ends.
	wake, stop, stopped chan struct{}

	// changing is held while a seal or a deletion changes chunks. It is never held with mu.
	changing sync.Mutex

	mu sync.Mutex
	// active takes writes. It is nil until one comes.
	active *head
	// frozen heads wait to be sealed, oldest first.
	frozen []*head
	// sealEnded is closed and replaced after each attempt to seal; sealErr is how it went.
	sealEnded chan struct{}
	sealErr   error
}

// Open creates or opens the store in dir. A nil fs is the real file system.
func Open(dir string, fs vfs.FS) (*Store, error) {
	if fs == nil {
		fs = vfs.Default
	}
	db, err := openPebble(dir, fs)
	if err != nil {
		return nil, err
	}
	s := &Store{
		db: db, logs: logDir{fs: fs, path: dir}, headLimit: headBytes,
		wake: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{}), sealEnded: make(chan struct{}),
	}
	if s.frozen, err = s.logs.recover(); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", dir, err), db.Close())
	}
	go s.sealInBackground()
	return s, nil
}

func openPebble(dir string, fs vfs.FS) (*pebble.DB, error) {
	// Pebble takes its memtables out of the cache's size.
	options := &pebble.Options{FS: fs, DisableWAL: true, MemTableSize: 4 << 20, CacheSize: 16 << 20}
	options.Levels[0].BlockSize = 16 << 10
	return pebbledb.Open(dir, format, options)
}

func (s *Store) whileOpen(call func() error) error {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	if s.closed {
		return errClosed
	}
	return call()
}

// Write implements series.Store. It waits while both heads are full.
func (s *Store) Write(ctx context.Context, rows []series.Row) error {
	if len(rows) == 0 {
		return nil
	}
	err := s.whileOpen(func() error {
		log, position, err := s.append(ctx, rows)
		if err != nil {
			return err
		}
		return log.syncThrough(position)
	})
	if err != nil {
		return fmt.Errorf("store %d rows in the series: %w", len(rows), err)
	}
	return nil
}

// append holds one lock over the head and its log, so that both have writes in one order.
func (s *Store) append(ctx context.Context, rows []series.Row) (*headLog, uint64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.makeRoom(ctx); err != nil {
		return nil, 0, err
	}
	if s.active == nil {
		log, err := s.logs.create()
		if err != nil {
			return nil, 0, err
		}
		s.active = newHead(log)
	}
	return s.active.log, s.active.log.append(s.active.add(rows)), nil
}

// makeRoom retires an active head that is full or has lost its log. It lets go of mu to wait.
func (s *Store) makeRoom(ctx context.Context) error {
	for h := s.active; h != nil; h = s.active {
		logErr := h.log.err()
		switch {
		case logErr == nil && h.bytes < s.headLimit && h.longestRun < runBytes:
			return nil
		case len(s.frozen) == 0:
			s.freeze()
		case logErr != nil || s.sealErr != nil:
			return errors.Join(logErr, s.sealErr)
		default:
			if err := s.awaitSeal(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) awaitSeal(ctx context.Context) error {
	ended := s.sealEnded
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// heads lists those in memory, oldest first. The caller holds mu.
func (s *Store) heads() []*head {
	heads := slices.Clone(s.frozen)
	if s.active != nil {
		heads = append(heads, s.active)
	}
	return heads
}

// freeze hands the active head, if any, to the sealer. The caller holds mu.
func (s *Store) freeze() {
	if s.active == nil {
		return
	}
	s.frozen, s.active = append(s.frozen, s.active), nil
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Close seals what is in memory, so that only chunks stay on disk.
func (s *Store) Close() error {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	if s.closed {
		return errClosed
	}
	s.closed = true
	close(s.stop)
	<-s.stopped
	s.mu.Lock()
	s.freeze()
	s.mu.Unlock()
	err := s.sealFrozen()
	for _, unsealed := range s.frozen {
		unsealed.log.finish()
	}
	return errors.Join(err, s.db.Close())
}
