// Package telemetry is the one way to the series, the latest values and their
// live updates, for the stages and the API alike. Callers check permissions.
package telemetry

import (
	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/series"
)

// Service reads and writes readings.
type Service struct {
	series    series.Store
	latest    latest.Store
	publisher publisher
	graveyard graveyard

	// admitting has room for the one write that may bring new keys.
	admitting chan struct{}
	editions  keyEditions
}

// New makes a Service on two stores, which stay the caller's to close.
func New(s series.Store, l latest.Store, hub *live.Hub) *Service {
	service := &Service{series: s, latest: l, publisher: publisher{hub: hub}, admitting: make(chan struct{}, 1)}
	l.Observe(&service.publisher)
	return service
}
