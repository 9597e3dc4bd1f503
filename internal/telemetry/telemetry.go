// Package telemetry is the one way to the series and the latest values, for
// the stages and the API alike. Callers check permissions.
package telemetry

import (
	"sync"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/series"
)

// Service reads and writes readings.
type Service struct {
	series series.Store
	latest latest.Store
	live   *live.Hub

	admitting sync.Mutex
	editions  keyEditions
}

// New makes a Service on two stores, which stay the caller's to close.
func New(s series.Store, l latest.Store, hub *live.Hub) *Service {
	return &Service{series: s, latest: l, live: hub}
}
