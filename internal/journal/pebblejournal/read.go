package pebblejournal

import (
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/report"
)

// Bounds implements journal.Journal.
func (j *Journal) Bounds(lane int) (first, head int64) {
	return j.lanes[lane].first.Load(), j.lanes[lane].head.Load()
}

// Grown implements journal.Journal.
func (j *Journal) Grown(lane int) <-chan struct{} { return j.lanes[lane].grown }

// CommitTime implements journal.Journal.
func (j *Journal) CommitTime(lane int, position int64) (time.Duration, bool) {
	rec, ok := j.lanes[lane].tail.find(position)
	return rec.took, ok
}

// Read implements journal.Journal.
func (j *Journal) Read(dst []report.Raw, lane int, from, to int64, maxBytes int) ([]report.Raw, error) {
	l := j.lanes[lane]
	read := reading{raws: dst, lane: lane, next: from, to: min(to, l.head.Load()), room: max(maxBytes, 1)}
	err := j.fill(&read)
	if from < l.first.Load() {
		err = journal.ErrTrimmed
	}
	if err != nil {
		return dst, fmt.Errorf("read lane %d of the journal at position %d: %w", lane, read.next, err)
	}
	return read.raws, nil
}

// reading is a Read under way.
type reading struct {
	raws     []report.Raw
	lane     int
	next, to int64
	room     int
}

var errGap = errors.New("reports are missing")

func (r *reading) wantsMore() bool { return r.next < r.to && r.room > 0 }

func (r *reading) take(rec record) error {
	before := r.next
	err := rec.each(r.lane, func(position int64, raw *report.Raw) bool {
		if position == r.next {
			r.raws = append(r.raws, *raw)
			r.next, r.room = r.next+1, r.room-raw.Size()
		}
		return r.wantsMore()
	})
	if err == nil && r.next == before {
		return errGap
	}
	return err
}

func (j *Journal) fill(read *reading) error {
	for read.wantsMore() {
		rec, ok := j.lanes[read.lane].tail.find(read.next)
		if !ok {
			return j.fillFromDisk(read)
		}
		if err := read.take(rec); err != nil {
			return err
		}
	}
	return nil
}

func (j *Journal) fillFromDisk(read *reading) error {
	return j.iterate(read.lane, read.next, func(records *pebble.Iterator) error {
		for found := records.First(); found; found = records.Next() {
			if err := read.take(currentRecord(records)); err != nil || !read.wantsMore() {
				return err
			}
		}
		return errGap
	})
}

// Seek implements journal.Journal.
func (j *Journal) Seek(lane int, arrived int64) (int64, error) {
	low, high := j.Bounds(lane)
	var probe []report.Raw
	for low < high {
		middle := low + (high-low)/2
		var err error
		probe, err = j.Read(probe[:0], lane, middle, middle+1, 1)
		switch {
		case errors.Is(err, journal.ErrTrimmed), err == nil && probe[0].Trace.Arrived < arrived:
			low = middle + 1
		case err != nil:
			return 0, err
		default:
			high = middle
		}
	}
	return low, nil
}
