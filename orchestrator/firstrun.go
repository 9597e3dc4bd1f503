package orchestrator

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/tracelog"
)

const (
	batchBytes = 512 << 10
	// A lane that keeps up begins at most one pass in each beat. A pass costs two
	// fsyncs however small it is, and lanes on the same beat share them. A lone
	// report finds its beat unused, and does not wait.
	beat = 10 * time.Millisecond
	// busyBatch is so many reports in a beat that the cost of passes matters more than ten milliseconds. The beat then doubles.
	busyBatch = 100
	// lanePatience is the longest that a store may keep alarms waiting. After that it owes the batch.
	lanePatience = 2 * time.Second
)

func beatAfter(now time.Time, reports int) time.Time {
	length := beat
	if reports >= busyBatch {
		length *= 2
	}
	return now.Add(length - time.Duration(now.UnixNano())%length)
}

func (l *lane) nextRun() time.Time {
	if l.run.retryAt.After(l.nextBeat) {
		return l.run.retryAt
	}
	return l.nextBeat
}

// runNext gives the waiting reports their first run, if it is time.
func (l *lane) runNext(ctx context.Context) {
	from := l.run.taken.Load()
	to := from + l.backlog()
	// Read after the backlog, so that a switch holds for every report acknowledged after its change.
	switches, now := l.Control.Switches(), time.Now()
	if to == from || switches.Stopped || now.Before(l.nextRun()) {
		return
	}
	err := l.withBatch(ctx, &l.tries, l.workspace, span{from, to, batchBytes}, func(raws []report.Raw, suspicion suspicion) error {
		if suspicion == unsuspected {
			l.turns.RLock()
			defer l.turns.RUnlock()
		}
		p := l.workspace.newPass(switches, raws, lanePatience)
		if p.From, p.To = from, from+int64(len(raws)); p.To == to {
			l.nextBeat = beatAfter(now, len(raws))
		}
		p.admit(l.ingressCost(from), suspicion)
		l.deferBehind(p)
		err := l.runAndCommit(ctx, p)
		if err != nil {
			p.discard()
		}
		return err
	})
	switch {
	case err == nil:
		l.run.succeed()
	case errors.Is(err, model.ErrConflict): // someone changed an alarm meanwhile; the next pass sees how
	default:
		l.run.fail(err)
	}
}

func (l *lane) ingressCost(position int64) time.Duration {
	if cost, known := l.Journal.CommitTime(l.index, position); known {
		return cost
	}
	return tracelog.UnknownCost
}

// deferBehind keeps new reports from a store that still owes older ones, so that the later write always wins.
func (l *lane) deferBehind(p *pass) {
	for _, s := range l.stores {
		if s.taken.Load() != p.From {
			outcome := report.Outcome{Status: report.Deferred, Message: "catching_up"}
			if err := s.lastError(); err != nil {
				outcome.Message = err.Error()
			}
			p.withheld[s.node] = outcome
		}
	}
}

func (l *lane) runAndCommit(ctx context.Context, p *pass) error {
	if err := p.run(ctx); err != nil {
		return err
	}
	bytes := 0
	var failed []*report.Report
	for i := range p.reports {
		r := &p.reports[i]
		if verdict := p.recorder.Add(r, nil); verdict.Status == report.Failed {
			logFailure.Do(func() {
				slog.Warn("a report failed", "trace_id", r.Raw.Trace.String(), "device", r.DeviceCode(), "message", verdict.Message)
			})
			failed = append(failed, r)
		}
		bytes += len(r.Raw.Payload)
	}
	level := l.noteStores(p)
	if err := l.commit(ctx, p, append([]db.Change{l.run.save(p.To)}, moves(level, p.To)...)); err != nil {
		return err
	}
	for _, s := range level {
		s.taken.Store(p.To)
	}
	l.run.taken.Store(p.To)
	l.Pacer.Progress(len(p.reports), bytes, l.Backlog())
	for _, r := range failed {
		l.Failed(r)
	}
	return nil
}

// A device that sends nothing but rubbish must not flood the log. Its traces say all.
var logFailure = rate.Sometimes{First: 20, Interval: 10 * time.Second}

// noteStores takes note of how the stores fared, and lists those that owe nothing after the pass.
func (l *lane) noteStores(p *pass) (level []*store) {
	for _, s := range l.stores {
		switch err, ran := p.stored[s.node]; {
		case err != nil:
			s.fail(err)
		case ran:
			s.succeed()
			level = append(level, s)
		case s.catchingUp == nil && (p.switches.GivenUp(s.node) || p.switches.GivenUp(runtime.ParsePayload) && s.taken.Load() == p.From):
			level = append(level, s)
		}
	}
	return level
}
