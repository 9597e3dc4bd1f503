package orchestrator

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/stages"
	"github.com/millrace/millrace/tracelog"
)

var errShuttingDown = errors.New("the server is shutting down")

// Settings are what an Orchestrator is made of.
type Settings struct {
	Workflow Workflow
	// Edition gives that of the profiles' present settings.
	Edition func() int64
	Archive stages.Archive
	// ArchiveEvery is the time between two archive runs.
	ArchiveEvery time.Duration
	// Failed is told of each report whose first run failed, once that is committed. It must not block.
	Failed func(*report.Report)

	DB      db.DB
	Journal journal.Journal
	Control *runtime.Control
	Traces  *tracelog.Log
	Pacer   interface {
		Progress(reports, bytes int, backlog int64)
	}
}

// Orchestrator runs the workflow on every lane of the journal.
type Orchestrator struct {
	Settings
	lanes   []*lane
	metrics *metrics
	// turns is shared by ordinary passes, and held alone by one that is suspected of a crash.
	turns     sync.RWMutex
	archiving sync.Mutex
	stopped   chan struct{}
}

// Open loads each lane's cursors.
func Open(ctx context.Context, settings Settings) (*Orchestrator, error) {
	o := &Orchestrator{Settings: settings, metrics: newMetrics(settings.Control.Version()), stopped: make(chan struct{})}
	for index := range settings.Journal.Lanes() {
		l, err := openLane(ctx, o, index)
		if err != nil {
			return nil, err
		}
		o.lanes = append(o.lanes, l)
	}
	return o, nil
}

// Run works until ctx ends, and then finishes the passes under way.
func (o *Orchestrator) Run(ctx context.Context) {
	context.AfterFunc(ctx, func() { close(o.stopped) })
	var running sync.WaitGroup
	for _, l := range o.lanes {
		running.Go(func() { l.serve(ctx) })
	}
	running.Go(func() { o.archiveOnSchedule(ctx) })
	running.Wait()
}

// Backlog counts the acknowledged reports whose trace is not yet committed.
func (o *Orchestrator) Backlog() (backlog int64) {
	for _, l := range o.lanes {
		backlog += l.backlog()
	}
	return backlog
}

// Traced gives the position of a lane's first report that has no trace yet.
func (o *Orchestrator) Traced(lane int) int64 { return o.lanes[lane].run.taken.Load() }

// Stopped tells whether an operator has paused the run.
func (o *Orchestrator) Stopped() bool { return o.Control.Switches().Stopped }
