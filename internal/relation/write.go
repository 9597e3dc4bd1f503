package relation

import (
	"context"
	"fmt"
	"slices"

	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

const (
	// maxInfoBytes bounds, with maxRelations, what a walk holds.
	maxInfoBytes = 16 << 10

	byKey  = "from_id = ? AND type_group = ? AND type = ? AND to_id = ?"
	upsert = `INSERT INTO relation (from_id, type_group, type, to_id, from_type, to_type, additional_info, version) VALUES (?, ?, ?, ?, ?, ?, ?, 1)
		ON CONFLICT (from_id, type_group, type, to_id) DO UPDATE SET additional_info = excluded.additional_info, version = relation.version + 1`
)

// key gives the arguments of byKey.
func (r Relation) key() []any {
	return []any{r.From.ID.String(), r.TypeGroup, r.Type, r.To.ID.String()}
}

// Save creates a relation, or replaces its AdditionalInfo.
func (s *Service) Save(ctx context.Context, caller auth.Caller, r Relation) (saved Relation, err error) {
	err = s.sources.DB.Write(ctx, func(tx *db.Tx) (err error) {
		saved, err = s.save(tx, caller, r)
		return err
	})
	return saved, err
}

func (s *Service) save(tx *db.Tx, caller auth.Caller, r Relation) (Relation, error) {
	ends, err := s.resolve(tx.DB, caller, toRelate, &r)
	switch {
	case err != nil:
		return r, err
	case ends[0].TenantID != ends[1].TenantID:
		// So no walk can lead out of a tenant.
		return r, model.Invalidf("from and to must belong to the same tenant")
	case len(r.AdditionalInfo) > maxInfoBytes:
		return r, model.Invalidf("additionalInfo is over the limit of %d bytes", maxInfoBytes)
	}
	var info any
	if len(r.AdditionalInfo) > 0 {
		info = string(r.AdditionalInfo)
	}
	if _, err := tx.Run(upsert, append(r.key(), r.From.EntityType, r.To.EntityType, info)...); err != nil {
		return r, fmt.Errorf("save the relation from %s to %s: %w", r.From.ID, r.To.ID, err)
	}
	if r, err = stored(tx.DB, r); err != nil {
		return r, err
	}
	return r, record(tx, caller, audit.RelationSaved, ends, r)
}

// Get reads the relation that has the ends, Type and TypeGroup of key.
func (s *Service) Get(ctx context.Context, caller auth.Caller, key Relation) (Relation, error) {
	handle := s.sources.DB.Read(ctx)
	if _, err := s.resolve(handle, caller, toSee, &key); err != nil {
		return Relation{}, err
	}
	return stored(handle, key)
}

// Delete removes the relation that Get would give, and returns it.
func (s *Service) Delete(ctx context.Context, caller auth.Caller, key Relation) (deleted Relation, err error) {
	err = s.sources.DB.Write(ctx, func(tx *db.Tx) error {
		ends, err := s.resolve(tx.DB, caller, toRelate, &key)
		if err != nil {
			return err
		}
		if deleted, err = stored(tx.DB, key); err != nil {
			return err
		}
		if err := remove(tx, deleted); err != nil {
			return err
		}
		return record(tx, caller, audit.RelationDeleted, ends, deleted)
	})
	return deleted, err
}

// DeleteAll removes an entity's relations of one group, in both directions: those that the caller could delete one by one.
func (s *Service) DeleteAll(ctx context.Context, caller auth.Caller, id model.EntityID, typeGroup string) error {
	group, err := groupNamed(typeGroup)
	if err != nil {
		return err
	}
	return s.sources.DB.Write(ctx, func(tx *db.Tx) error {
		subject, err := s.sources.Entities.SubjectIn(tx.DB, caller, toRelate(id), id)
		if err != nil {
			return err
		}
		found, err := appendFound(nil, tx.Where("(from_id = ? OR to_id = ?) AND type_group = ?", id.ID, id.ID, group))
		if err != nil {
			return err
		}
		permitted, err := s.permitted(tx.DB, caller, toRelate, found)
		for i := 0; err == nil && i < len(permitted); i++ {
			err = remove(tx, permitted[i].Relation)
		}
		if err != nil {
			return err
		}
		data := map[string]any{"entityId": id, "typeGroup": group}
		return audit.Record(tx, caller.Did(audit.RelationsDeleted, subject, data).Telling(data, nil))
	})
}

// resolve checks and completes the key of r, and finds its ends if the caller has what is needed on both.
func (s *Service) resolve(handle *gorm.DB, caller auth.Caller, needs need, r *Relation) (ends []auth.Subject, err error) {
	if err := entity.CheckName(r.Type); err != nil {
		return nil, model.Invalidf("the relation's type %v", err)
	}
	if r.TypeGroup, err = groupNamed(r.TypeGroup); err != nil {
		return nil, err
	}
	for _, id := range []model.EntityID{r.From, r.To} {
		end, err := s.sources.Entities.SubjectIn(handle, caller, needs(id), id)
		if err != nil {
			return nil, err
		}
		ends = append(ends, end)
	}
	return ends, nil
}

func stored(handle *gorm.DB, key Relation) (Relation, error) {
	switch found, err := appendFound(nil, handle.Where(byKey, key.key()...)); {
	case err != nil:
		return Relation{}, err
	case len(found) == 0:
		return Relation{}, model.NotFoundf("Relation %q from [%s] to [%s] is not found", key.Type, key.From.ID, key.To.ID)
	default:
		return found[0], nil
	}
}

func remove(tx *db.Tx, r Relation) error {
	if _, err := tx.Run("DELETE FROM relation WHERE "+byKey, r.key()...); err != nil {
		return fmt.Errorf("delete the relation from %s to %s: %w", r.From.ID, r.To.ID, err)
	}
	return nil
}

// record tells the audit log and the rule chains of each end.
func record(tx *db.Tx, caller auth.Caller, action string, ends []auth.Subject, r Relation) error {
	for _, end := range slices.CompactFunc(ends, func(a, b auth.Subject) bool { return a.ID == b.ID }) {
		if err := audit.Record(tx, caller.Did(action, end, map[string]any{"relation": r}).Telling(r, nil)); err != nil {
			return err
		}
	}
	return nil
}
