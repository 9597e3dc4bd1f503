package stages

import (
	"context"
	"math"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
)

const (
	rateLimited = "rate_limited"
	// maxHeldValues ends an interval early for a device whose keys keep changing.
	maxHeldValues = 1 << 16
	// releaseSlack lets devices whose intervals end close together share a write.
	releaseSlack = 10 * time.Millisecond
	// maxGrace bounds the wait, after an interval, for the device's next report.
	// That one passes and takes the held values along, which saves a write.
	maxGrace = 30 * time.Millisecond
)

// WriteLatest is n5: it moves the latest values forward, once per device and
// interval. What the limit holds back is written when the interval ends.
// It also stores client attributes, and notes that the devices are active.
type WriteLatest struct {
	Store interface {
		WriteLatest(ctx context.Context, rows []latest.Row) error
		SyncLatest(ctx context.Context) error
	}
	Attributes AttributeStore
	Activity   interface {
		Seen(device uuid.UUID, unixNanos int64)
	}
	// Replay marks a stage whose reports are no news of their devices.
	Replay bool

	limiter runtime.Limiter
	held    map[uuid.UUID]*heldValues
	nextDue time.Time
	rows    []latest.Row
	entries []latest.Entry
}

type heldValues struct {
	entries []latest.Entry
	due     time.Time
	// from is the position of the batch that the oldest came in.
	from int64
}

// Run implements Stage.
func (s *WriteLatest) Run(ctx context.Context, batch *Batch) error {
	if !s.Replay {
		for _, r := range batch.Reports {
			s.Activity.Seen(r.Device.ID, r.Raw.Trace.Arrived)
		}
	}
	if err := s.moveLatest(ctx, batch); err != nil {
		return err
	}
	return s.storeAttributes(ctx, batch)
}

func (s *WriteLatest) moveLatest(ctx context.Context, batch *Batch) error {
	s.rows, s.entries = s.rows[:0], s.entries[:0]
	// A batch that is run again must not find its own first try in the way.
	batch.OnDiscard = append(batch.OnDiscard, func() { s.limiter = runtime.Limiter{} })
	for _, r := range batch.Reports {
		if len(r.Readings) == 0 {
			continue
		}
		if !batch.Again {
			if wait := s.limiter.Wait(r.Device.ID, r.Profile.Pipeline.Limit(), r.Raw.Trace.Arrived); wait > 0 {
				r.Skip(rateLimited)
				s.hold(r, batch.From, wait)
				continue
			}
		}
		start := len(s.entries)
		// What was held back came first, and at equal times the later write wins.
		if held := s.held[r.Device.ID]; held != nil {
			s.entries = append(s.entries, held.entries...)
			delete(s.held, r.Device.ID)
		}
		for i := range r.Readings {
			s.entries = append(s.entries, entryOf(r, i))
		}
		s.rows = append(s.rows, latest.Row{Entity: r.Device.ID, Values: s.entries[start:]})
	}
	defer clear(s.entries)
	return s.write(ctx)
}

func entryOf(r *report.Report, index int) latest.Entry {
	reading := &r.Readings[index]
	return latest.Entry{Key: reading.Key, Newest: model.Newest{Time: reading.Time, Arrived: r.Raw.Trace.Arrived, Value: reading.Value}}
}

func (s *WriteLatest) hold(r *report.Report, from int64, wait time.Duration) {
	held := s.held[r.Device.ID]
	if held == nil {
		if s.held == nil {
			s.held = map[uuid.UUID]*heldValues{}
		}
		// Counted from now and not from the arrival, since the next report will be as late as this one.
		due := time.Now().Add(wait + min(r.Profile.Pipeline.Limit()/3, maxGrace))
		held = &heldValues{due: due, from: from, entries: make([]latest.Entry, 0, len(r.Readings))}
		s.held[r.Device.ID] = held
	}
	// A device nearly always repeats its keys in the same order. The store sorts out the rest.
	alike := len(held.entries) <= len(r.Readings)
	for i := range r.Readings {
		switch entry := entryOf(r, i); {
		case !alike || i >= len(held.entries) || held.entries[i].Key != entry.Key:
			alike, held.entries = false, append(held.entries, entry)
		case entry.Supersedes(held.entries[i].Newest):
			held.entries[i] = entry
		}
	}
	if len(held.entries) > maxHeldValues {
		held.due = time.Now()
	}
	s.dueBy(held.due)
}

func (s *WriteLatest) dueBy(due time.Time) {
	if due = due.Add(releaseSlack); s.nextDue.IsZero() || due.Before(s.nextDue) {
		s.nextDue = due
	}
}

func (s *WriteLatest) write(ctx context.Context) error {
	if len(s.rows) == 0 {
		return nil
	}
	defer clear(s.rows)
	return s.Store.WriteLatest(ctx, s.rows)
}

// Release implements Holder.
func (s *WriteLatest) Release(ctx context.Context, now time.Time) (time.Time, error) {
	if s.nextDue.IsZero() || now.Before(s.nextDue) {
		return s.nextDue, nil
	}
	s.rows, s.nextDue = s.rows[:0], time.Time{}
	for device, held := range s.held {
		if held.due.After(now) {
			s.dueBy(held.due)
			continue
		}
		s.rows = append(s.rows, latest.Row{Entity: device, Values: held.entries})
		delete(s.held, device)
	}
	return s.nextDue, s.write(ctx)
}

// Sync implements Holder.
func (s *WriteLatest) Sync(ctx context.Context) (int64, error) {
	heldFrom := int64(math.MaxInt64)
	for _, held := range s.held {
		heldFrom = min(heldFrom, held.from)
	}
	return heldFrom, s.Store.SyncLatest(ctx)
}
