package app

import (
	"time"

	"github.com/millrace/millrace/internal/action"
	"github.com/millrace/millrace/runtime"
)

// followLanes ties the services to the progress of the lanes, and to the commands that they cause.
func (a *App) followLanes() {
	a.Activity.Follow(func() (time.Time, bool) { return a.Orchestrator.StoredThrough(runtime.WriteLatest) })
	a.Outbox.GuardWith(action.KindRPC, a.checkDeviceStayed)
}
