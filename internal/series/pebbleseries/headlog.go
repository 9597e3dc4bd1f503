package pebbleseries

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/durable"
)

const logSuffix = ".head"

// logDir is the directory of head logs. They stand in for Pebble's own log,
// through which every raw point would also reach a memtable, a table and a compaction.
type logDir struct {
	fs   vfs.FS
	path string
	last uint64
}

// headLog is the file that makes one head durable until it is sealed.
type headLog struct {
	path    string
	records *record.Writer
	// appended counts records. Appends never overlap; syncs may overlap with them.
	appended atomic.Uint64
	// failure is the first error of the file. After one, nothing later in it can be trusted.
	failure atomic.Pointer[error]

	syncing sync.Mutex
	file    vfs.File // nil once finished, and for a log found at start
	synced  uint64
}

func (d *logDir) pathOf(number uint64) string {
	return d.fs.PathJoin(d.path, fmt.Sprintf("%06d%s", number, logSuffix))
}

// recover reads the heads that were not sealed, oldest first.
func (d *logDir) recover() ([]*head, error) {
	names, err := d.fs.List(d.path)
	if err != nil {
		return nil, err
	}
	var numbers []uint64
	for _, name := range names {
		if digits, ok := strings.CutSuffix(name, logSuffix); ok {
			if number, err := strconv.ParseUint(digits, 10, 64); err == nil {
				numbers = append(numbers, number)
			}
		}
	}
	slices.Sort(numbers)
	var heads []*head
	for _, number := range numbers {
		h := newHead(&headLog{path: d.pathOf(number)})
		if err := d.replay(h); err != nil {
			return nil, fmt.Errorf("replay %s: %w", h.log.path, err)
		}
		heads, d.last = append(heads, h), number
	}
	return heads, nil
}

func (d *logDir) replay(h *head) error {
	file, err := d.fs.Open(h.log.path)
	if err != nil {
		return err
	}
	defer file.Close()
	var buffer bytes.Buffer
	for records := record.NewReader(file, 0); ; {
		buffer.Reset()
		next, err := records.Next()
		if err == nil {
			_, err = buffer.ReadFrom(next)
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case record.IsInvalidRecord(err):
			slog.Warn("series log ends in an unfinished write, which is dropped", "file", h.log.path)
			return nil
		case err != nil:
			return err
		}
		if err := h.replay(buffer.Bytes()); err != nil {
			return err
		}
	}
}

func (d *logDir) create() (*headLog, error) {
	path := d.pathOf(d.last + 1)
	file, err := d.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	if err := durable.SyncFolder(d.fs, d.path); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	d.last++
	return &headLog{path: path, file: file, records: record.NewWriter(file)}, nil
}

// remove deletes a sealed log for good: if it came back after a crash, its
// points would replace later ones.
func (d *logDir) remove(log *headLog) error {
	log.finish()
	if err := d.fs.RemoveAll(log.path); err != nil {
		return err
	}
	return durable.SyncFolder(d.fs, d.path)
}

// append writes a record and returns its position, for syncThrough.
func (l *headLog) append(data []byte) uint64 {
	_, err := l.records.WriteRecord(data)
	l.fail(err)
	l.fail(l.records.Flush())
	return l.appended.Add(1)
}

// syncThrough returns once a record is on disk. Callers that wait share the next fsync.
func (l *headLog) syncThrough(position uint64) error {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	if l.synced >= position {
		return nil
	}
	appended := l.appended.Load()
	if l.err() == nil {
		l.fail(l.file.SyncData())
	}
	if err := l.err(); err != nil {
		return err
	}
	l.synced = appended
	return nil
}

// finish closes the file once its points are safe elsewhere, or its writers gone.
func (l *headLog) finish() {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	if l.file != nil {
		l.fail(l.file.Close())
		l.file, l.synced = nil, l.appended.Load()
	}
}

func (l *headLog) fail(err error) {
	if err != nil {
		failure := fmt.Errorf("write %s: %w", l.path, err)
		l.failure.CompareAndSwap(nil, &failure)
	}
}

func (l *headLog) err() error {
	if failure := l.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}
