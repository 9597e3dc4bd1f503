package orchestrator

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/stages"
	"github.com/millrace/millrace/tracelog"
)

// workspace is the stages and buffers on which one goroutine makes pass after pass.
type workspace struct {
	steps    []Step
	edition  func() int64
	recorder *tracelog.Recorder
	raws     []report.Raw
	reports  []report.Report
	live     []*report.Report
}

func (o *Orchestrator) newWorkspace(lane int) *workspace {
	return &workspace{steps: o.Workflow(lane), edition: o.Edition, recorder: o.Traces.NewRecorder()}
}

// newPass ends the workspace's previous one. A store that takes longer than storeTimeout has failed.
func (w *workspace) newPass(switches *runtime.Switches, raws []report.Raw, storeTimeout time.Duration) *pass {
	clear(w.reports)
	w.reports, w.live = slices.Grow(w.reports[:0], len(raws)), slices.Grow(w.live[:0], len(raws))
	start, edition := &report.Trail{}, w.edition()
	for i := range raws {
		w.reports = append(w.reports, report.Report{Raw: raws[i], Edition: edition, Trail: start})
	}
	w.recorder.Reset(len(raws))
	return &pass{
		Batch: stages.Batch{Reports: w.live}, workspace: w, switches: switches, storeTimeout: storeTimeout,
		withheld: map[string]report.Outcome{}, stored: map[string]error{},
	}
}

// commit makes a pass last in one transaction: its traces, its stages' changes and the cursors' moves.
func (o *Orchestrator) commit(ctx context.Context, p *pass, moves []db.Change) error {
	changes := slices.Concat(moves, p.Changes, []db.Change{p.recorder.Change(p.costs)})
	if err := o.DB.WriteBehind(ctx, db.Together(changes)); err != nil {
		return fmt.Errorf("commit %d reports: %w", len(p.reports), err)
	}
	o.metrics.observe(p.recorder.Runs(), p.costs)
	return nil
}
