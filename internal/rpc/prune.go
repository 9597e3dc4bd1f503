package rpc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
)

const (
	pruneEvery = time.Hour
	// pruneBatch keeps the writer's transactions short.
	pruneBatch = 500
	dayMillis  = 24 * 3600 * 1000
)

func (s *Service) keepPruning(ctx context.Context) {
	for {
		if err := s.prune(ctx); err != nil && ctx.Err() == nil {
			slog.Warn("cannot prune finished calls", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pruneEvery):
		}
	}
}

// prune deletes the finished calls that are older than their tenant's rpcTtlDays.
func (s *Service) prune(ctx context.Context) error {
	var tenants []uuid.UUID
	err := s.sources.DB.Read(ctx).Table("tenant").Where("EXISTS (SELECT 1 FROM rpc WHERE tenant_id = tenant.id)").Pluck("id", &tenants).Error
	for _, tenant := range tenants {
		if failure := s.pruneTenant(ctx, tenant); failure != nil {
			err = errors.Join(err, fmt.Errorf("tenant %s: %w", tenant, failure))
		}
	}
	return err
}

// pruneTenant looks before it deletes, so that an idle server writes nothing.
func (s *Service) pruneTenant(ctx context.Context, tenant uuid.UUID) error {
	days := s.sources.Entities.TenantLimits(tenant).RPCTTLDays
	if days == 0 {
		return nil
	}
	before := time.Now().UnixMilli() - min(days, math.MaxInt32)*dayMillis
	for {
		var ids []string
		err := s.sources.DB.Read(ctx).Model(&Record{}).
			Where("tenant_id = ? AND created_time < ? AND finished", tenant, before).Limit(pruneBatch).Pluck("id", &ids).Error
		if err != nil || len(ids) == 0 {
			return err
		}
		if err := s.sources.DB.WriteBehind(ctx, func(tx *db.Tx) error { return tx.Delete(&Record{}, "id IN ?", ids).Error }); err != nil {
			return err
		}
	}
}
