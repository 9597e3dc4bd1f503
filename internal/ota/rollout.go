package ota

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
)

const (
	// workTopic is announced by each transaction that leaves work for Run.
	workTopic = "ota"
	// batchSize is the devices of one transaction, for which the pipeline may have to wait.
	batchSize  = 50
	retryAfter = 2 * time.Second
)

// Run announces what has been assigned, until ctx ends. The work is in the database until it is done, so it outlasts outages and restarts.
func (s *Service) Run(ctx context.Context) {
	for failing := false; ctx.Err() == nil; {
		woken := s.sources.DB.Announced(workTopic)
		more, err := s.round(ctx)
		var retry <-chan time.Time
		if err != nil {
			if !failing && ctx.Err() == nil {
				slog.Warn("cannot announce OTA packages yet; trying again", "error", err)
			}
			woken, retry = nil, time.After(retryAfter)
		}
		if failing = err != nil; more {
			continue
		}
		select {
		case <-ctx.Done():
		case <-woken:
		case <-retry:
		}
	}
}

// rollout is a walk through a profile's devices, in the order of their ids.
type rollout struct {
	ProfileID  uuid.UUID
	AssignedAt int64
	Reached    string
}

// round does a batch of single devices and one of each profile, so that a large fleet holds up nobody else.
// It tells whether it got anything done.
func (s *Service) round(ctx context.Context) (progressed bool, _ error) {
	var rollouts []rollout
	if err := s.sources.DB.Read(ctx).Table("ota_rollout").Find(&rollouts).Error; err != nil {
		return false, fmt.Errorf("list roll-outs: %w", err)
	}
	progressed, failure := s.drainQueue(ctx)
	for _, r := range rollouts {
		err := s.advance(ctx, r)
		progressed, failure = progressed || err == nil, errors.Join(failure, err)
	}
	return progressed, failure
}

func (s *Service) drainQueue(ctx context.Context) (progressed bool, _ error) {
	var queued []struct {
		Seq        int64
		DeviceID   uuid.UUID
		AssignedAt int64
	}
	if err := s.sources.DB.Read(ctx).Table("ota_queue").Order("seq").Limit(batchSize).Find(&queued).Error; err != nil {
		return false, fmt.Errorf("read the queue of devices: %w", err)
	}
	if len(queued) == 0 {
		return false, nil
	}
	due := batch{}
	for _, entry := range queued {
		due[entry.DeviceID] = entry.AssignedAt
	}
	err := s.announce(ctx, due, func(tx *db.Tx) error {
		return tx.Exec("DELETE FROM ota_queue WHERE seq <= ?", queued[len(queued)-1].Seq).Error
	})
	return err == nil, err
}

func (s *Service) advance(ctx context.Context, r rollout) error {
	var devices []uuid.UUID
	if err := s.sources.DB.Read(ctx).Table("device").Where("device_profile_id = ? AND id > ?", r.ProfileID, r.Reached).
		Order("id").Limit(batchSize).Pluck("id", &devices).Error; err != nil {
		return fmt.Errorf("list the devices of profile %s: %w", r.ProfileID, err)
	}
	due := batch{}
	for _, device := range devices {
		due[device] = r.AssignedAt
	}
	return s.announce(ctx, due, func(tx *db.Tx) error {
		// A roll-out that has been started over meanwhile is left alone.
		const unchanged = " WHERE profile_id = ? AND assigned_at = ?"
		if len(devices) < batchSize {
			return tx.Exec("DELETE FROM ota_rollout"+unchanged, r.ProfileID, r.AssignedAt).Error
		}
		return tx.Exec("UPDATE ota_rollout SET reached = ?"+unchanged, devices[len(devices)-1], r.ProfileID, r.AssignedAt).Error
	})
}
