package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/stages"
	"github.com/millrace/millrace/tracelog"
)

const (
	// archiveStretch bounds what an interrupted run must copy again.
	archiveStretch = 1_000_000
	archiveRetry   = 15 * time.Second
)

// ArchiveResult says what an archive run did.
type ArchiveResult struct {
	Reports int64   `json:"reports"`
	CostMs  float64 `json:"costMs"`
}

func (o *Orchestrator) archiveOnSchedule(ctx context.Context) {
	due := o.firstArchiveRun()
	for {
		switches := o.Control.Switches()
		var timer <-chan time.Time
		if switches.On(runtime.Archive) || switches.GivenUp(runtime.Archive) {
			timer = time.After(time.Until(due))
		}
		select {
		case <-ctx.Done():
			return
		case <-switches.Outdated():
		case <-timer:
			due = time.Now().Add(o.ArchiveEvery)
			if _, err := o.archiveAll(ctx); err != nil {
				due = time.Now().Add(min(archiveRetry, o.ArchiveEvery))
			}
		}
	}
}

// firstArchiveRun counts from the oldest report that waits, so that frequent restarts cannot put the run off for ever.
func (o *Orchestrator) firstArchiveRun() time.Time {
	oldest := time.Now().UnixNano()
	for _, l := range o.lanes {
		position := l.archived.taken.Load()
		// The run itself reports a journal that cannot be read.
		if raws, _ := o.Journal.Read(nil, l.index, position, position+1, 1); len(raws) > 0 {
			oldest = min(oldest, raws[0].Trace.Arrived)
		}
	}
	return time.Unix(0, oldest).Add(o.ArchiveEvery)
}

// ArchiveNow runs n8 over every report that has been traced, and trims the journal.
func (o *Orchestrator) ArchiveNow(ctx context.Context) (ArchiveResult, error) {
	if !o.Control.Switches().On(runtime.Archive) {
		return ArchiveResult{}, model.Conflictf("%s is switched off: enable it first", runtime.Archive)
	}
	return o.archiveAll(ctx)
}

func (o *Orchestrator) archiveAll(ctx context.Context) (result ArchiveResult, err error) {
	o.archiving.Lock()
	defer o.archiving.Unlock()
	began := time.Now()
	for _, l := range o.lanes {
		reports, laneErr := l.archive(ctx)
		if laneErr == nil {
			l.archived.succeed()
		} else if ctx.Err() == nil {
			l.archived.fail(laneErr)
		}
		result.Reports, err = result.Reports+reports, errors.Join(err, laneErr)
	}
	result.CostMs = float64(time.Since(began).Microseconds()) / 1000
	return result, err
}

func (l *lane) archive(ctx context.Context) (reports int64, err error) {
	for end := l.run.taken.Load(); l.archived.taken.Load() < end; {
		switches := l.Control.Switches()
		if !switches.On(runtime.Archive) && !switches.GivenUp(runtime.Archive) {
			break
		}
		from := l.archived.taken.Load()
		to := min(end, from+archiveStretch)
		var run tracelog.ArchiveRun
		if switches.On(runtime.Archive) {
			err = stages.Guard(func() (err error) {
				run, err = l.Archive.Run(ctx, l.index, journal.Scan(l.Journal, l.index, from, to))
				return err
			})
		}
		if err == nil {
			err = l.commitArchive(ctx, run, to)
		}
		if err != nil {
			return reports, fmt.Errorf("archive lane %d: %w", l.index, err)
		}
		reports += run.Reports
	}
	return reports, l.trim(ctx)
}

func (l *lane) commitArchive(ctx context.Context, run tracelog.ArchiveRun, to int64) error {
	return l.DB.WriteBehind(ctx, func(tx *db.Tx) error {
		if err := l.archived.save(to)(tx); err != nil {
			return err
		}
		tx.AfterCommit(func() { l.archived.taken.Store(to) })
		if run.Reports == 0 {
			return nil
		}
		tx.AfterCommit(func() { l.metrics.observeArchive(run) })
		return run.Record(tx)
	})
}

// trim removes from the journal what every storing node holds durably.
func (l *lane) trim(ctx context.Context) error {
	if err := l.do(ctx, func() { l.checkpointAll(context.WithoutCancel(ctx)) }); err != nil {
		return err
	}
	before := l.run.saved.Load()
	for _, c := range l.storingCursors() {
		before = min(before, c.saved.Load())
	}
	return l.Journal.Trim(l.index, before)
}
