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
	// bulky lists the columns that brief forms leave out.
	bulky   []string
	meta    func(*T) *model.Meta
	subject func(*T) auth.Subject
	// customer is for a kind that can be given to one customer.
	customer func(*T) *uuid.UUID
	// catalog is for a kind of profile.
	catalog *catalog[T]
	// conceal takes from an entity that was read what is not the caller's to see.
	conceal func(auth.Caller, *T)
	// toJSON gives ThingsBoard's form, less secrets and bulk, for the audit log and events.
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

// Save creates the entity in the caller's tenant if it has no id, and replaces it otherwise.
func (s *Store[T]) Save(ctx context.Context, caller auth.Caller, entity T) (saved T, err error) {
	err = s.service.write(ctx, caller, func(c *change) error {
		saved = entity
		return s.save(c, &saved)
	})
	return saved, err
}

// SaveIn is Save inside a larger transaction, which must not be committed after an error.
func (s *Store[T]) SaveIn(tx *db.Tx, caller auth.Caller, entity *T) error {
	return s.save(&change{Tx: tx, caller: caller}, entity)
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
	if err := s.checkCustomer(c, next); err != nil {
		return err
	}
	if s.prepare != nil {
		if err := s.prepare(c, next, old); err != nil {
			return err
		}
	}
	if err := s.put(c, next, old); err != nil {
		return err
	}
	return s.announce(c, action, next, old)
}

// amend writes next, an altered copy of old that needs no checks, as its next version.
func (s *Store[T]) amend(c *change, next, old *T) error {
	s.meta(next).Version++
	return s.put(c, next, old)
}

// put writes an entity that is complete, and what hangs on it.
func (s *Store[T]) put(c *change, next, old *T) error {
	if err := s.writeRow(c, next, old); err != nil {
		return err
	}
	if old == nil || s.meta(old).TenantID != s.meta(next).TenantID {
		if err := s.service.checkCount(c, s.subject(next)); err != nil {
			return err
		}
	}
	if s.saved == nil {
		return nil
	}
	return s.saved(c, next, old)
}

// announce tells observers, the audit log and the rule chains. next is nil on deletion.
func (s *Store[T]) announce(c *change, action string, next, old *T) error {
	if err := s.notifyObservers(c, next, old); err != nil {
		return err
	}
	return audit.Record(c.Tx, s.entry(c, action, cmp.Or(next, old), nil))
}

func (s *Store[T]) notifyObservers(c *change, next, old *T) error {
	news := Change{Caller: c.caller, Subject: s.subject(cmp.Or(next, old))}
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
	return nil
}

// entry describes an action. details go into the audit log and the event's metadata.
func (s *Store[T]) entry(c *change, action string, entity *T, details map[string]string) audit.Entry {
	document := s.toJSON(entity)
	data := map[string]any{"entity": document}
	for key, value := range details {
		data[key] = value
	}
	return c.caller.Did(action, s.subject(entity), data).Telling(document, details)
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

func (s *Store[T]) checkCustomer(c *change, next *T) error {
	if s.customer == nil || *s.customer(next) == uuid.Nil {
		return nil
	}
	if known, err := c.exists("customer", "id = ? AND tenant_id = ?", *s.customer(next), s.meta(next).TenantID); err != nil || known {
		return err
	}
	return model.Invalidf("customerId %s is no customer of this tenant", *s.customer(next))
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
	return s.service.db.Write(ctx, func(tx *db.Tx) error { return s.DeleteIn(tx, caller, id) })
}

// DeleteIn is Delete inside a larger transaction.
func (s *Store[T]) DeleteIn(tx *db.Tx, caller auth.Caller, id uuid.UUID) error {
	old, err := s.load(tx.DB, caller, auth.Delete, id)
	if err != nil {
		return err
	}
	return s.remove(&change{Tx: tx, caller: caller}, &old)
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

// refuseIf gives refusal if a row of table meets the condition.
func (c *change) refuseIf(refusal error, table, condition string, args ...any) error {
	if found, err := c.exists(table, condition, args...); err != nil || !found {
		return err
	}
	return refusal
}

// referent reads the entity of tenant that a field refers to. Another tenant's is as good as missing.
func (s *Store[T]) referent(c *change, tenant uuid.UUID, field string, id uuid.UUID) (none T, _ error) {
	found, err := s.find(s.brief(c.DB).Where("id = ? AND tenant_id = ?", id, tenant))
	if err != nil || len(found) == 0 {
		return none, cmp.Or(err, model.Invalidf("%s %s is no %s of this tenant", field, id, inSentence(s.noun)))
	}
	return found[0], nil
}
