// Package device holds what a device may do and be asked, written once for all
// transports. It reads and makes the bodies; a transport picks the topic or status.
package device

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/platform"
	"github.com/millrace/millrace/internal/relation"
)

const tickEvery = 500 * time.Millisecond

// Service is safe for concurrent use.
type Service struct {
	platform *platform.Platform
	intake   *ingress.Ingress
	// shutdown ends the polls.
	shutdown context.Context

	// sessions are the connections and polls under way, by device.
	sessions    index[*Session]
	connections atomic.Int64
	// gateways are by the gateway's id, and links by that of the device behind it.
	gateways     index[*gateway]
	links        index[*link]
	lastGateways lastGateways
	refusals     refusals
	wholeFiles   *semaphore.Weighted
}

// Start makes the service, whose housekeeping and polls end with shutdown. Call it before the first write to an entity.
func Start(shutdown context.Context, p *platform.Platform, intake *ingress.Ingress) *Service {
	s := &Service{platform: p, intake: intake, shutdown: shutdown, wholeFiles: semaphore.NewWeighted(wholeFilesBytes)}
	p.Entities.OnRevoked(s.revoke)
	p.Entities.OnRegistered(s.followRegistration)
	p.Entities.Observe(s.followChange)
	go s.keepHouse()
	return s
}

// Connections counts those that are open. A poll is none.
func (s *Service) Connections() int { return int(s.connections.Load()) }

// revoke ends a device's connections and polls. It is called after the old credentials
// have stopped matching, so none survives, not even one that is logging in.
func (s *Service) revoke(device uuid.UUID) {
	for _, session := range s.sessions.of(device) {
		session.revoke()
	}
}

func (s *Service) followRegistration(tx *db.Tx, gateway uuid.UUID, devices []uuid.UUID) error {
	tx.AfterCommit(func() {
		for _, g := range s.gateways.of(gateway) {
			g.connectRegistered(devices)
		}
	})
	return relation.PutCreated(tx, gateway, devices)
}

func (s *Service) keepHouse() {
	logFailure := rate.Sometimes{Interval: time.Minute}
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-s.shutdown.Done():
			return
		}
		for _, g := range s.gateways.all() {
			g.countActivity()
		}
		if err := s.lastGateways.write(s.shutdown, s.platform.Entities); err != nil && s.shutdown.Err() == nil {
			logFailure.Do(func() { slog.Error("lastConnectedGateway could not be written, and will be tried again", "error", err) })
		}
	}
}
