// Package activity knows which devices are connected and which have fallen silent.
//
// Transports and lanes only note in memory what happens. One goroutine compares
// that with what is stored, and writes the difference as attributes and events.
package activity

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/attribute"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/live"
)

// Sources are what the service works with.
type Sources struct {
	DB         db.DB
	Entities   *entity.Service
	Attributes *attribute.Service
	Live       *live.Hub
}

// Progress gives the time before which every report has been passed to Seen.
// It is blind while reports are passed over for good.
type Progress func() (through time.Time, blind bool)

// Service is safe for concurrent use. All its times are Unix milliseconds.
type Service struct {
	sources  Sources
	clock    func() time.Time
	progress Progress
	fleet    fleet
	tenants  tenants

	// The rest belongs to Run.
	vigil             vigil
	everyone, watched round
}

// Open loads the state of each device. Call it before the first write to an entity.
func Open(ctx context.Context, sources Sources) (*Service, error) {
	return open(ctx, sources, time.Now)
}

func open(ctx context.Context, sources Sources, clock func() time.Time) (*Service, error) {
	s := &Service{sources: sources, clock: clock, progress: func() (time.Time, bool) { return clock(), false }}
	if err := s.load(ctx); err != nil {
		return nil, fmt.Errorf("load the activity of devices: %w", err)
	}
	sources.Entities.Observe(s.follow)
	return s, nil
}

// Follow has silence judged only as far as the reports have come. Call it before Run.
func (s *Service) Follow(progress Progress) { s.progress = progress }

// Seen notes that a device sent something at a time, which may be long ago.
func (s *Service) Seen(device uuid.UUID, unixNanos int64) {
	s.fleet.with(device, func(r *record) { r.seen = max(r.seen, unixNanos/int64(time.Millisecond)) })
}

// Connected counts a new long-lived connection, which is also activity.
func (s *Service) Connected(device uuid.UUID) {
	now := s.now()
	s.fleet.with(device, func(r *record) {
		r.seen = max(r.seen, now)
		if r.connections++; r.connections == 1 {
			r.link.connected = now
			r.link.turns++
		}
	})
}

// Disconnected counts the end of a connection. That is no activity: it is how a dead device is found.
func (s *Service) Disconnected(device uuid.UUID) {
	now := s.now()
	s.fleet.with(device, func(r *record) {
		if r.connections == 1 {
			r.link.disconnected = now
			r.link.turns++
		}
		r.connections = max(r.connections-1, 0)
	})
}

func (s *Service) now() int64 { return s.clock().UnixMilli() }
