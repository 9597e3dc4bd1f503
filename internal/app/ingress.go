package app

import (
	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/runtime"
)

func (a *App) newIngress(j journal.Journal, pacer *ingress.Pacer) *ingress.Ingress {
	in := ingress.New(j, a.Entities.Directory, pacer, a.Limits)
	in.TenantLimits = a.Entities.TenantLimits
	// The orchestrator is opened later, but before any device is served.
	in.AttributesStored = func(lane int) int64 { return a.Orchestrator.Stored(runtime.WriteLatest, lane) }
	return in
}
