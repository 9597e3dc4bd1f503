package entity

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// kind is a Store without its type parameter, for code that takes any entity.
type kind interface {
	notFound(key string, value any) error
	// subjects reads the entities that query finds.
	subjects(query *gorm.DB) ([]auth.Subject, error)
	// removeFound deletes the entities that query finds, with no check of permission, and counts them.
	removeFound(c *change, query *gorm.DB) (int, error)
}

// register makes a store known under its entity type.
func register[T any](s *Service, entityType string, store *Store[T]) *Store[T] {
	store.service, s.kinds[entityType] = s, store
	return store
}

func (s *Store[T]) find(query *gorm.DB) (found []T, _ error) {
	if err := query.Find(&found).Error; err != nil {
		return nil, fmt.Errorf("read %s rows: %w", s.noun, err)
	}
	return found, nil
}

func (s *Store[T]) subjects(query *gorm.DB) ([]auth.Subject, error) {
	found, err := s.find(s.brief(query))
	subjects := make([]auth.Subject, len(found))
	for i := range found {
		subjects[i] = s.subject(&found[i])
	}
	return subjects, err
}

func (s *Store[T]) removeFound(c *change, query *gorm.DB) (int, error) {
	found, err := s.find(query)
	for i := 0; err == nil && i < len(found); i++ {
		err = s.remove(c, &found[i])
	}
	return len(found), err
}

func (s *Service) kindOf(entityType string) (kind, error) {
	if found := s.kinds[entityType]; found != nil {
		return found, nil
	}
	return nil, model.Invalidf("entityType %.40q is not one of %s", entityType, strings.Join(slices.Sorted(maps.Keys(s.kinds)), ", "))
}

// Subject finds an entity of any type, if the caller may do op to it. A device is found in memory.
func (s *Service) Subject(ctx context.Context, caller auth.Caller, op auth.Operation, id model.EntityID) (auth.Subject, error) {
	if id.EntityType == auth.TypeDevice {
		device, err := s.DeviceFor(caller, op, id.ID)
		if err != nil {
			return auth.Subject{}, err
		}
		return auth.DeviceSubject(device), nil
	}
	return s.SubjectIn(s.db.Read(ctx), caller, op, id)
}

// SubjectIn is Subject inside a transaction, so that nothing is hung on an entity that has just been deleted.
func (s *Service) SubjectIn(handle *gorm.DB, caller auth.Caller, op auth.Operation, id model.EntityID) (auth.Subject, error) {
	store, err := s.kindOf(id.EntityType)
	if err != nil {
		return auth.Subject{}, err
	}
	switch found, err := store.subjects(handle.Where("id = ?", id.ID)); {
	case err != nil:
		return auth.Subject{}, err
	case len(found) == 0:
		return auth.Subject{}, store.notFound("id", id.ID)
	default:
		return found[0], caller.Check(op, found[0])
	}
}

// Subjects finds those of many entities that exist. It checks no permission.
func (s *Service) Subjects(ctx context.Context, ids []model.EntityID) (map[uuid.UUID]auth.Subject, error) {
	return s.SubjectsIn(s.db.Read(ctx), ids)
}

// SubjectsIn is Subjects inside a transaction that has changed no device, as devices are found in memory.
func (s *Service) SubjectsIn(handle *gorm.DB, ids []model.EntityID) (map[uuid.UUID]auth.Subject, error) {
	subjects := make(map[uuid.UUID]auth.Subject, len(ids))
	stored := map[kind][]uuid.UUID{}
	for _, id := range ids {
		if id.EntityType == auth.TypeDevice {
			if device := s.Directory.Device(id.ID); device != nil {
				subjects[id.ID] = auth.DeviceSubject(device)
			}
		} else if store := s.kinds[id.EntityType]; store != nil {
			stored[store] = append(stored[store], id.ID)
		}
	}
	for store, ids := range stored {
		for batch := range slices.Chunk(ids, batchSize) {
			found, err := store.subjects(handle.Where("id IN ?", batch))
			if err != nil {
				return nil, err
			}
			for _, subject := range found {
				subjects[subject.ID] = subject
			}
		}
	}
	return subjects, nil
}

// Change is the creation, replacement or deletion of an entity.
type Change struct {
	Caller  auth.Caller
	Subject auth.Subject
	// Old and New are values such as a Device. Old is nil on creation, and New on deletion.
	// They differ in TenantID for a device that moves to another tenant.
	Old, New any
}

// Observe has observer called in the transaction of each change, which its error
// undoes. This is how a service deletes what hangs on an entity. Call it before the first write.
func (s *Service) Observe(observer func(tx *db.Tx, change Change) error) {
	s.observers = append(s.observers, observer)
}
