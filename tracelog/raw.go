package tracelog

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/report"
)

// Reports yields those of some reports that are still kept. The ids come in
// rising order; so do the reports of each lane.
func (f *Finder) Reports(ctx context.Context, ids []report.TraceID) iter.Seq2[report.Raw, error] {
	return func(yield func(report.Raw, error) bool) {
		for rest := ids; len(rest) > 0; {
			near := rest[:stretch(len(rest), func(i int) int64 { return rest[i].Arrived })]
			wanted := make(map[report.TraceID]bool, len(near))
			filter := archive.Filter{From: near[0].Arrived, To: near[len(near)-1].Arrived + 1}
			for _, id := range near {
				if wanted[id] = true; !slices.Contains(filter.Lanes, id.Lane) {
					filter.Lanes = append(filter.Lanes, id.Lane)
				}
			}
			for raw, err := range f.scan(ctx, filter, true) {
				if (err != nil || wanted[raw.Trace]) && (!yield(raw, err) || err != nil) {
					return
				}
			}
			rest = rest[len(near):]
		}
	}
}

// scan reads the archive and then the journal. The two overlap, and reports
// move from one to the other meanwhile, so it goes by the last one seen of each lane.
func (f *Finder) scan(ctx context.Context, filter archive.Filter, withBacklog bool) iter.Seq2[report.Raw, error] {
	return func(yield func(report.Raw, error) bool) {
		next := make([]int64, f.Journal.Lanes())
		emit := func(raws iter.Seq2[report.Raw, error]) (more, trimmed bool) {
			for raw, err := range raws {
				switch lane := int(raw.Trace.Lane); {
				case errors.Is(err, journal.ErrTrimmed):
					return true, true
				case err != nil:
					yield(raw, err)
					return false, false
				case lane < len(next) && raw.Trace.Arrived >= next[lane] && filter.Matches(&raw):
					if next[lane] = raw.Trace.Arrived + 1; !yield(raw, nil) {
						return false, false
					}
				}
			}
			return true, false
		}
		for again := true; again; {
			again = false
			firsts := f.journalFirsts()
			if !f.journalCovers(&filter, firsts) {
				if more, _ := emit(f.Archive.Scan(ctx, filter)); !more {
					return
				}
			}
			for lane := 0; lane < len(next) && !again; lane++ {
				first, end := f.Journal.Bounds(lane)
				if !withBacklog {
					end = f.Progress.Traced(lane)
				}
				if again = first != firsts[lane]; !again && filter.HasLane(uint16(lane)) {
					var more bool
					if more, again = emit(f.inJournal(lane, max(filter.From, next[lane]), filter.To, end)); !more {
						return
					}
				}
			}
		}
	}
}

// journalCovers tells whether the journal reaches back far enough, so that the archive, which may be down, is not needed.
func (f *Finder) journalCovers(filter *archive.Filter, firsts []int64) bool {
	for lane, first := range firsts {
		if filter.HasLane(uint16(lane)) {
			if oldest, _ := f.Journal.Read(nil, lane, first, first+1, 1); len(oldest) == 0 || oldest[0].Trace.Arrived > filter.From {
				return false
			}
		}
	}
	return true
}

func (f *Finder) journalFirsts() []int64 {
	firsts := make([]int64, f.Journal.Lanes())
	for lane := range firsts {
		firsts[lane], _ = f.Journal.Bounds(lane)
	}
	return firsts
}

// inJournal yields a lane's reports before position end that arrived at from <= t < to; a zero to is open.
func (f *Finder) inJournal(lane int, from, to, end int64) iter.Seq2[report.Raw, error] {
	start, end, err := f.positions(lane, from, to, end)
	if err != nil {
		return func(yield func(report.Raw, error) bool) { yield(report.Raw{}, err) }
	}
	return journal.Scan(f.Journal, lane, start, end)
}

func (f *Finder) positions(lane int, from, to, limit int64) (start, end int64, err error) {
	if start, err = f.Journal.Seek(lane, from); err != nil || to == 0 {
		return start, limit, err
	}
	end, err = f.Journal.Seek(lane, to)
	return start, min(end, limit), err
}
