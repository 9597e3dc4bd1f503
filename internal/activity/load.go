package activity

import (
	"context"
	"database/sql"
	"strconv"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

func (s *Service) load(ctx context.Context) (err error) {
	if s.vigil, err = loadVigil(ctx, s.sources.DB, s.now()); err != nil {
		return err
	}
	var (
		next  record
		owner uuid.UUID
	)
	devices := s.sources.DB.Read(ctx).Raw("SELECT id, tenant_id, created_time, active FROM device")
	err = scan(devices, []any{&next.id, &owner, &next.created, &next.stored.active}, func() {
		next.tenant = s.tenants.of(owner)
		s.fleet.add(next)
	})
	for id := range s.tenants.known {
		for key, field := range timeFields {
			if err == nil {
				err = s.loadTimes(ctx, id, key, field)
			}
		}
	}
	return err
}

// loadTimes goes around attribute.Column, which would keep a second copy of the fleet in memory.
func (s *Service) loadTimes(ctx context.Context, tenant uuid.UUID, key string, field func(*state) *int64) error {
	var (
		device uuid.UUID
		text   sql.RawBytes
	)
	now := s.now()
	times := s.sources.DB.Read(ctx).Raw("SELECT entity_id, value FROM attribute WHERE tenant_id = ? AND scope = ? AND key = ?", tenant, model.ServerScope, key)
	return scan(times, []any{&device, &text}, func() {
		// People can write these attributes too. What is no time counts as never.
		at, _ := strconv.ParseInt(string(text), 10, 64)
		s.fleet.with(device, func(r *record) {
			*field(&r.stored) = min(max(at, 0), now)
			r.seen, r.link = r.stored.lastActivity, r.stored.link
		})
	})
}

func scan(query *gorm.DB, targets []any, visit func()) error {
	rows, err := query.Rows()
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		visit()
	}
	return rows.Err()
}

// follow keeps the fleet in step with the devices that exist.
func (s *Service) follow(tx *db.Tx, change entity.Change) error {
	id, owner := change.Subject.ID, change.Subject.TenantID
	_, left := change.Departure()
	switch kind := change.Subject.Type; {
	case kind == auth.TypeTenant && left:
		tx.AfterCommit(func() { s.tenants.remove(id) })
	case kind != auth.TypeDevice:
	case change.Old == nil:
		tx.AfterCommit(func() { s.fleet.add(record{id: id, tenant: s.tenants.of(owner), created: s.now()}) })
	case change.New == nil:
		tx.AfterCommit(func() { s.fleet.remove(id) })
	case left:
		tx.AfterCommit(func() { s.fleet.with(id, func(r *record) { r.tenant = s.tenants.of(owner) }) })
	}
	return nil
}
