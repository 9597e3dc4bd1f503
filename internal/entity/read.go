package entity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// maxIDs bounds a read by ids.
const maxIDs = 10_000

// Get reads an entity.
func (s *Store[T]) Get(ctx context.Context, caller auth.Caller, id uuid.UUID) (T, error) {
	return s.load(s.service.db.Read(ctx), caller, auth.Read, id)
}

// Brief reads an entity without its bulky parts, to make an Info form of it. More callers may do so than may Get.
func (s *Store[T]) Brief(ctx context.Context, caller auth.Caller, id uuid.UUID) (T, error) {
	return s.load(s.brief(s.service.db.Read(ctx)), caller, auth.ReadInfo, id)
}

func (s *Store[T]) brief(query *gorm.DB) *gorm.DB { return query.Omit(s.bulky...) }

// Briefs is Brief for many, in the order of ids. It leaves out what is missing or not the caller's to read.
func (s *Store[T]) Briefs(ctx context.Context, caller auth.Caller, ids []uuid.UUID) ([]T, error) {
	if len(ids) > maxIDs {
		return nil, model.Invalidf("More than %d ids were given: ask for fewer at once", maxIDs)
	}
	found, err := s.byID(s.service.db.Read(ctx), ids)
	readable := []T{}
	for _, id := range ids {
		if entity := found[id]; entity != nil && s.admit(caller, auth.ReadInfo, entity) == nil {
			readable = append(readable, *entity)
			delete(found, id)
		}
	}
	return readable, err
}

// byID reads brief forms. It checks no permission.
func (s *Store[T]) byID(handle *gorm.DB, ids []uuid.UUID) (map[uuid.UUID]*T, error) {
	entities := map[uuid.UUID]*T{}
	for batch := range slices.Chunk(ids, batchSize) {
		found, err := s.find(s.brief(handle).Where("id IN ?", batch))
		if err != nil {
			return nil, err
		}
		for i := range found {
			entities[s.meta(&found[i]).ID] = &found[i]
		}
	}
	return entities, nil
}

// Named reads the entity of the caller's tenant that has exactly this name.
func (s *Store[T]) Named(ctx context.Context, caller auth.Caller, name string) (T, error) {
	return s.named(s.service.db.Read(ctx), caller, auth.Read, name)
}

// NamedIn is Named inside a transaction.
func (s *Store[T]) NamedIn(tx *db.Tx, caller auth.Caller, name string) (T, error) {
	return s.named(tx.DB, caller, auth.Read, name)
}

func (s *Store[T]) named(handle *gorm.DB, caller auth.Caller, op auth.Operation, name string) (T, error) {
	return s.take(handle.Where("tenant_id = ? AND "+s.nameField()+" = ?", caller.TenantID, name), caller, op, s.nameField(), name)
}

func (s *Store[T]) nameField() string { return cmp.Or(s.nameColumn, "name") }

func (s *Store[T]) load(handle *gorm.DB, caller auth.Caller, op auth.Operation, id uuid.UUID) (T, error) {
	return s.take(handle.Where("id = ?", id), caller, op, "id", id)
}

// take reads the one entity that query finds, if the caller may do op to it.
func (s *Store[T]) take(query *gorm.DB, caller auth.Caller, op auth.Operation, key string, value any) (none T, _ error) {
	var found T
	switch err := query.Take(&found).Error; {
	case errors.Is(err, gorm.ErrRecordNotFound):
		return none, s.notFound(key, value)
	case err != nil:
		return none, fmt.Errorf("read %s with %s %v: %w", s.noun, key, value, err)
	}
	if err := s.admit(caller, op, &found); err != nil {
		return none, err
	}
	return found, nil
}

// admit checks that the caller may do op to an entity that was read, and conceals what is not for them.
func (s *Store[T]) admit(caller auth.Caller, op auth.Operation, found *T) error {
	err := caller.Check(op, s.subject(found))
	if err == nil && s.conceal != nil {
		s.conceal(caller, found)
	}
	return err
}

func (s *Store[T]) notFound(key string, value any) error {
	return model.NotFoundf("%s with %s [%v] is not found", s.noun, key, value)
}
