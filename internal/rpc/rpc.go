// Package rpc carries calls between users, or rules, and devices. docs/rpc.md is its manual.
//
// Pending calls live in memory, in a line for each device, and the database follows behind:
// only the making of a persistent call, and the reply to one, wait for a commit.
package rpc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// The orders say what a call waits for from the one before it: to be written, acknowledged or answered.
const (
	Burst      = "BURST"
	OnAck      = "SEQUENTIAL_ON_ACK_FROM_DEVICE"
	OnResponse = "SEQUENTIAL_ON_RESPONSE_FROM_DEVICE"
)

// stopGrace is how long a stop waits for the database to catch up.
const stopGrace = 2 * time.Second

var errStopped = fmt.Errorf("the server is stopping: %w", db.ErrUnavailable)

// Sources are what the service works with.
type Sources struct {
	DB       db.DB
	Entities *entity.Service
	// Order is BURST, the default, SEQUENTIAL_ON_ACK_FROM_DEVICE or SEQUENTIAL_ON_RESPONSE_FROM_DEVICE.
	Order string
}

// Service is safe for concurrent use.
type Service struct {
	sources   Sources
	patience  patience
	numbers   *numbers
	recorder  *recorder
	questions questions

	// mu also guards all lines and calls. It is never held while a listener or the database is called.
	mu        sync.Mutex
	listeners listeners
	gateways  listeners
	lines     map[uuid.UUID]*line // of the devices that have pending calls
	loads     map[uuid.UUID]load  // by tenant
	stopped   bool
}

// patience is how long each kind of wait lasts.
type patience struct {
	acknowledgement time.Duration
	// response is how long an unanswered call holds up the next under OnResponse.
	response time.Duration
	// answer is how long a device's question stays open.
	answer time.Duration
}

// Open takes up the calls that were pending at the last stop. Call it before the first write to an entity.
func Open(ctx context.Context, sources Sources) (*Service, error) {
	sources.Order = cmp.Or(sources.Order, Burst)
	if !slices.Contains([]string{Burst, OnAck, OnResponse}, sources.Order) {
		return nil, model.Invalidf("the order of RPC calls %q is not %s, %s or %s", sources.Order, Burst, OnAck, OnResponse)
	}
	numbers, err := openNumbers(ctx, sources.DB)
	if err != nil {
		return nil, fmt.Errorf("load request ids: %w", err)
	}
	s := &Service{
		sources: sources, numbers: numbers, recorder: newRecorder(sources.DB),
		patience:  patience{acknowledgement: 10 * time.Second, response: 30 * time.Second, answer: time.Minute},
		questions: questions{open: map[uuid.UUID]*question{}, counts: map[uuid.UUID]int{}},
		listeners: listeners{}, gateways: listeners{}, lines: map[uuid.UUID]*line{}, loads: map[uuid.UUID]load{},
	}
	if err := s.resume(ctx); err != nil {
		return nil, fmt.Errorf("load pending calls: %w", err)
	}
	sources.Entities.Observe(s.follow)
	return s, nil
}

// Run keeps the database up to date until ctx ends. It is called once.
func (s *Service) Run(ctx context.Context) {
	writing, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	var recording sync.WaitGroup
	recording.Go(func() { s.recorder.run(writing) })
	s.keepPruning(ctx)

	s.stop()
	s.recorder.finishWith(s.numbers.release)
	defer time.AfterFunc(stopGrace, abandon).Stop()
	recording.Wait()
}

// stop ends the lightweight calls, and leaves the persistent ones to the next start.
func (s *Service) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	for device := range s.lines {
		s.withdrawAll(device, errStopped)
	}
}

// follow ends and deletes the calls of a device that leaves its tenant.
func (s *Service) follow(tx *db.Tx, change entity.Change) error {
	if _, left := change.Departure(); !left || change.Subject.Type != auth.TypeDevice {
		return nil
	}
	device := change.Subject.ID
	if _, err := tx.Run("DELETE FROM rpc WHERE device_id = ?", device.String()); err != nil {
		return fmt.Errorf("delete the calls of device %s: %w", device, err)
	}
	tx.AfterCommit(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.dismissListeners(device)
		s.withdrawAll(device, errDeviceGone)
	})
	if change.New != nil { // a device that moves keeps counting
		return nil
	}
	return s.numbers.forget(tx, device)
}
