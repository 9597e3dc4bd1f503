package app

import (
	"time"

	"github.com/millrace/millrace/runtime"
)

// followLanes ties silence to the progress of the lanes.
func (a *App) followLanes() {
	a.Activity.Follow(func() (time.Time, bool) { return a.Orchestrator.StoredThrough(runtime.WriteLatest) })
}
