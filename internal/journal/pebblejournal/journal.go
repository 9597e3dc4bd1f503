// Package pebblejournal is the embedded journal. One committer writes all
// waiting reports with one fsync, many to a record.
package pebblejournal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/pebbledb"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/internal/wire"
)

// newLanes is how many lanes a new journal gets. It keeps them for good.
const newLanes = 4

// Options are for tests; the zero value uses the real disk and clock.
type Options struct {
	FS  vfs.FS
	Now func() time.Time
}

// Journal implements journal.Journal.
type Journal struct {
	store *pebble.DB
	now   func() time.Time
	lanes []*lane

	mu      sync.Mutex // guards what follows, and each lane's writing side
	room    sync.Cond
	open    group
	closed  bool
	waiting chan struct{}
	stopped chan struct{}
}

type lane struct {
	// The writing side.
	writer      recordWriter
	next        int64
	nextArrival int64

	first, head atomic.Int64
	grown       chan struct{}
	tail        tail
}

// Open creates or opens the journal in dir.
func Open(dir string, options Options) (*Journal, error) {
	store, err := pebbledb.Open(dir, format, pebbleOptions(options.FS))
	if err != nil {
		return nil, err
	}
	j := &Journal{store: store, now: options.Now, waiting: make(chan struct{}, 1), stopped: make(chan struct{})}
	j.room.L = &j.mu
	if j.now == nil {
		j.now = time.Now
	}
	if err := j.loadLanes(); err != nil {
		return nil, errors.Join(fmt.Errorf("open journal %s: %w", dir, err), store.Close())
	}
	go j.commitLoop()
	return j, nil
}

func pebbleOptions(fs vfs.FS) *pebble.Options {
	options := &pebble.Options{
		FS:                          fs,
		CacheSize:                   1 << 20,
		MemTableSize:                8 << 20,
		MemTableStopWritesThreshold: 4,
		FlushDelayDeleteRange:       10 * time.Second,
	}
	// Files that hold one lane each never overlap, so compaction can move them without rewriting.
	options.Experimental.SpanPolicyFunc = func(start []byte) (pebble.SpanPolicy, []byte, error) {
		for lane := range newLanes + 1 {
			if boundary := laneKey('r', lane); string(start) < string(boundary) {
				return pebble.SpanPolicy{}, boundary, nil
			}
		}
		return pebble.SpanPolicy{}, nil, nil
	}
	return options
}

func (j *Journal) loadLanes() error {
	stored, err := j.getNumbers(lanesKey)
	if err != nil {
		return err
	}
	if stored == nil {
		stored = []int64{newLanes}
		if err := j.store.Set(lanesKey, packNumbers(stored...), pebble.Sync); err != nil {
			return err
		}
	}
	for index := range int(stored[0]) {
		loaded, err := j.loadLane(index)
		if err != nil {
			return err
		}
		j.lanes = append(j.lanes, loaded)
	}
	return nil
}

func (j *Journal) loadLane(index int) (*lane, error) {
	l := &lane{grown: make(chan struct{}, 1)}
	trimmed, err := j.getNumbers(laneKey('f', index))
	if err != nil {
		return nil, err
	}
	if len(trimmed) == 2 {
		l.next, l.nextArrival = trimmed[0], trimmed[1]
		l.first.Store(l.next)
	}
	err = j.iterate(index, 0, func(records *pebble.Iterator) error {
		if !records.Last() {
			return nil
		}
		return currentRecord(records).each(index, func(position int64, raw *report.Raw) bool {
			l.next, l.nextArrival = position+1, arrivalAfter(raw)
			return true
		})
	})
	l.head.Store(l.next)
	return l, err
}

// iterate opens the lane's records that end after a position.
func (j *Journal) iterate(lane int, after int64, use func(*pebble.Iterator) error) error {
	records, err := j.store.NewIter(&pebble.IterOptions{
		LowerBound: recordKey(lane, after+1), UpperBound: recordKey(lane, math.MaxInt64),
	})
	if err != nil {
		return err
	}
	return errors.Join(use(records), records.Close())
}

func currentRecord(records *pebble.Iterator) record {
	key := records.Key()
	return record{end: int64(binary.BigEndian.Uint64(key[len(key)-8:])), data: bytes.Clone(records.Value())}
}

func packNumbers(numbers ...int64) (data []byte) {
	for _, number := range numbers {
		data = binary.AppendUvarint(data, uint64(number))
	}
	return data
}

// getNumbers gives nil for a key that is not there.
func (j *Journal) getNumbers(key []byte) (numbers []int64, err error) {
	data, closer, err := j.store.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	in := wire.NewReader(data)
	for in.Len() > 0 {
		numbers = append(numbers, int64(in.Uvarint()))
	}
	return numbers, errors.Join(in.Err(), closer.Close())
}

// Lanes implements journal.Journal.
func (j *Journal) Lanes() int { return len(j.lanes) }

// Trim implements journal.Journal.
func (j *Journal) Trim(lane int, before int64) error {
	l := j.lanes[lane]
	first := l.first.Load()
	if before = min(before, l.head.Load()); before <= first {
		return nil
	}
	j.mu.Lock()
	nextArrival := l.nextArrival
	j.mu.Unlock()

	l.first.Store(before)
	batch := j.store.NewBatch()
	err := errors.Join(
		batch.DeleteRange(recordKey(lane, first+1), recordKey(lane, before+1), nil),
		batch.Set(laneKey('f', lane), packNumbers(before, nextArrival), nil),
		batch.Commit(pebble.Sync), batch.Close())
	if err != nil {
		return fmt.Errorf("trim lane %d of the journal: %w", lane, err)
	}
	return nil
}

// Close implements journal.Journal.
func (j *Journal) Close() error {
	j.mu.Lock()
	j.closed = true
	close(j.waiting)
	j.room.Broadcast()
	j.mu.Unlock()
	<-j.stopped
	return j.store.Close()
}
