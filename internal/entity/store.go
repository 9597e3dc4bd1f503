package entity

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// MetaJSON shadows the ids of model.Meta. An entity's JSON form embeds it ahead
// of the entity, and shadows each other bare UUID too.
type MetaJSON struct {
	ID         *model.EntityID `json:"id" doc:"Leave it out to create."`
	TenantID   *model.EntityID `json:"tenantId" doc:"Always the caller's."`
	ExternalID *model.EntityID `json:"externalId" doc:"Always null."`
}

func metaToJSON(entityType string, meta model.Meta) MetaJSON {
	return MetaJSON{ID: model.IDOf(entityType, meta.ID), TenantID: model.OwnerID(auth.TypeTenant, meta.TenantID)}
}

// Store creates, reads, lists and deletes the entities of one kind, with
// permissions, versions, limits, the audit log and events. The hooks hold what is
// special to the kind and may be nil; they run in the transaction, and old is nil on creation.
type Store[T any] struct {
	service *Service
	noun    string
	// nameColumn is "name" if empty.
	nameColumn string
	listing    db.Listing
	meta       func(*T) *model.Meta
	subject    func(*T) auth.Subject
	// toJSON gives ThingsBoard's form, for the audit log and events.
	toJSON func(*T) any
	// tenantOf is for a kind that can be created outside the caller's tenant.
	tenantOf func(caller auth.Caller, next *T) uuid.UUID
	// prepare checks and completes next before it is written.
	prepare func(c *change, next, old *T) error
	// saved writes what hangs on next.
	saved func(c *change, next, old *T) error
	// deleting may refuse, unless c.cascading, and removes what hangs on old.
	deleting func(c *change, old *T) error
}

// Get reads an entity.
func (s *Store[T]) Get(ctx context.Context, caller auth.Caller, id uuid.UUID) (T, error) {
	return s.load(s.service.db.Read(ctx), caller, auth.Read, id)
}

// Named reads the entity of the caller's tenant that has exactly this name.
func (s *Store[T]) Named(ctx context.Context, caller auth.Caller, name string) (T, error) {
	return s.named(s.service.db.Read(ctx), caller, auth.Read, name)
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
	if err := caller.Check(op, s.subject(&found)); err != nil {
		return none, err
	}
	return found, nil
}

func (s *Store[T]) notFound(key string, value any) error {
	return model.NotFoundf("%s with %s [%v] is not found", s.noun, key, value)
}

// Filter narrows a list.
type Filter func(*gorm.DB) *gorm.DB

// OfType keeps the entities of one type, or all of them if it is empty.
func OfType(name string) Filter {
	return func(query *gorm.DB) *gorm.DB {
		if name == "" {
			return query
		}
		return query.Where("type = ?", name)
	}
}

// List reads a page of the entities of the caller's tenant.
func (s *Store[T]) List(ctx context.Context, caller auth.Caller, link db.PageLink, filters ...Filter) (db.Page[T], error) {
	var unassigned T
	s.meta(&unassigned).TenantID = caller.TenantID
	if err := caller.Check(auth.Read, s.subject(&unassigned)); err != nil {
		return db.Page[T]{}, err
	}
	query := s.service.db.Read(ctx).Where("tenant_id = ?", caller.TenantID)
	for _, filter := range filters {
		query = filter(query)
	}
	return db.Paginate[T](query, link, s.listing)
}

// Save creates the entity in the caller's tenant if it has no id, and replaces it otherwise.
func (s *Store[T]) Save(ctx context.Context, caller auth.Caller, entity T) (saved T, err error) {
	err = s.service.write(ctx, caller, func(c *change) error {
		saved = entity
		return s.save(c, &saved)
	})
	return saved, err
}

func (s *Store[T]) save(c *change, next *T) error {
	old, err := s.succeed(c, next)
	if err != nil {
		return err
	}
	op, action := auth.Write, audit.Updated
	if old == nil {
		op, action = auth.Create, audit.Added
	}
	// Checking next as well as old keeps callers from giving an entity away.
	if err := c.caller.Check(op, s.subject(next)); err != nil {
		return err
	}
	if s.prepare != nil {
		if err := s.prepare(c, next, old); err != nil {
			return err
		}
	}
	if err := s.writeRow(c, next, old); err != nil {
		return err
	}
	if old == nil {
		if err := s.service.checkCount(c, s.subject(next)); err != nil {
			return err
		}
	}
	if s.saved != nil {
		if err := s.saved(c, next, old); err != nil {
			return err
		}
	}
	return s.announce(c, action, next, old)
}

// announce tells observers, the audit log and the rule chains. next is nil on deletion.
func (s *Store[T]) announce(c *change, action string, next, old *T) error {
	current := cmp.Or(next, old)
	news := Change{Caller: c.caller, Subject: s.subject(current)}
	if next != nil {
		news.New = *next
	}
	if old != nil {
		news.Old = *old
	}
	for _, observe := range s.service.observers {
		if err := observe(c.Tx, news); err != nil {
			return err
		}
	}
	document := s.toJSON(current)
	return audit.Record(c.Tx, c.caller.Did(action, news.Subject, map[string]any{"entity": document}).Telling(document, nil))
}

// succeed gives next its Meta and returns the entity that it replaces, if any.
func (s *Store[T]) succeed(c *change, next *T) (*T, error) {
	meta := s.meta(next)
	if meta.ID == uuid.Nil {
		tenant := c.caller.TenantID
		if s.tenantOf != nil {
			tenant = s.tenantOf(c.caller, next)
		}
		*meta = model.NewMeta(tenant)
		return nil, nil
	}
	old, err := s.load(c.DB, c.caller, auth.Write, meta.ID)
	if err != nil {
		return nil, err
	}
	stored := *s.meta(&old)
	if meta.Version != 0 && meta.Version != stored.Version {
		return nil, conflict(s.noun)
	}
	*meta = stored
	meta.Version++
	return &old, nil
}

func conflict(noun string) error {
	return model.Conflictf("%s was already changed by someone else: read it again for its current version", noun)
}

func (s *Store[T]) writeRow(c *change, next, old *T) error {
	var result *gorm.DB
	if old == nil {
		result = c.Create(next)
	} else {
		result = c.Model(next).Where("version = ?", s.meta(old).Version).Select("*").Omit("id").Updates(next)
	}
	switch {
	case errors.Is(result.Error, gorm.ErrDuplicatedKey):
		return model.Invalidf("%s with such %s already exists!", s.noun, s.nameField())
	case result.Error != nil:
		return fmt.Errorf("save %s %q: %w", s.noun, s.subject(next).Name, result.Error)
	case result.RowsAffected == 0:
		return conflict(s.noun)
	}
	return nil
}

// Delete removes an entity and what hangs on it.
func (s *Store[T]) Delete(ctx context.Context, caller auth.Caller, id uuid.UUID) error {
	return s.service.write(ctx, caller, func(c *change) error {
		old, err := s.load(c.DB, caller, auth.Delete, id)
		if err != nil {
			return err
		}
		return s.remove(c, &old)
	})
}

func (s *Store[T]) remove(c *change, old *T) error {
	if s.deleting != nil {
		if err := s.deleting(c, old); err != nil {
			return err
		}
	}
	if err := c.Delete(old).Error; err != nil {
		return fmt.Errorf("delete %s %s: %w", s.noun, s.meta(old).ID, err)
	}
	return s.announce(c, audit.Deleted, nil, old)
}

// exists tells whether a row of table meets the condition.
func (c *change) exists(table, condition string, args ...any) (found bool, err error) {
	if err := c.Raw("SELECT EXISTS (SELECT 1 FROM "+table+" WHERE "+condition+")", args...).Scan(&found).Error; err != nil {
		return false, fmt.Errorf("look in %s: %w", table, err)
	}
	return found, nil
}
