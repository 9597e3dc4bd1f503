package pebblejournal

import (
	"bytes"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/report"
)

const (
	// maxRecordBytes keeps small what must be unpacked to reach one report.
	maxRecordBytes = 128 << 10
	// maxGroupBytes bounds memory while the disk is slow.
	maxGroupBytes = 4 << 20
)

// group is the reports that the next fsync will cover.
type group struct {
	commit  *journal.Commit
	began   time.Time
	bytes   int
	records []laneRecord
}

type laneRecord struct {
	lane int
	record
}

// Append implements journal.Journal.
func (j *Journal) Append(raw *report.Raw) (*journal.Commit, error) {
	now := j.now().UnixMicro() * int64(time.Microsecond)
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.open.bytes >= maxGroupBytes && !j.closed {
		j.room.Wait()
	}
	if j.closed {
		return nil, journal.ErrClosed
	}
	if j.open.commit == nil {
		j.open.commit, j.open.began = journal.NewCommit(), time.Now()
		signal(j.waiting)
	}
	l := j.lanes[raw.Trace.Lane]
	raw.Trace.Arrived = max(now, l.nextArrival)
	l.writer.add(l.next, raw)
	l.next, l.nextArrival = l.next+1, arrivalAfter(raw)
	j.open.bytes += raw.Size()
	if len(l.writer.data) >= maxRecordBytes {
		j.seal(int(raw.Trace.Lane))
	}
	return j.open.commit, nil
}

// arrivalAfter leaves a nanosecond for each untimed sample that raw could hold.
func arrivalAfter(raw *report.Raw) int64 {
	const step = int64(time.Microsecond)
	return raw.Trace.Arrived + (int64(len(raw.Payload))/step+1)*step
}

func (j *Journal) seal(lane int) {
	if l := j.lanes[lane]; len(l.writer.data) > 0 {
		j.open.records = append(j.open.records, laneRecord{lane, record{end: l.next, data: bytes.Clone(l.writer.data)}})
		l.writer.data = l.writer.data[:0]
	}
}

func (j *Journal) commitLoop() {
	defer close(j.stopped)
	var failure error
	for range j.waiting {
		taken := j.takeGroup()
		// Reports after a gap could never be read, so one failure ends all writing.
		if failure == nil {
			failure = j.write(taken)
		}
		taken.commit.Finish(failure)
	}
}

func (j *Journal) takeGroup() group {
	j.mu.Lock()
	defer j.mu.Unlock()
	for lane := range j.lanes {
		j.seal(lane)
	}
	taken := j.open
	j.open = group{}
	j.room.Broadcast()
	return taken
}

func (j *Journal) write(g group) error {
	batch := j.store.NewBatch()
	for _, rec := range g.records {
		if err := batch.Set(recordKey(rec.lane, rec.end), rec.data, nil); err != nil {
			return err
		}
	}
	if err := errors.Join(batch.Commit(pebble.Sync), batch.Close()); err != nil {
		return err
	}
	// Pebble shows a write before its fsync ends, so readers go by the heads.
	took := time.Since(g.began)
	for _, rec := range g.records {
		l := j.lanes[rec.lane]
		rec.took = took
		l.tail.push(l.head.Load(), rec.record)
		l.head.Store(rec.end)
		signal(l.grown)
	}
	return nil
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
