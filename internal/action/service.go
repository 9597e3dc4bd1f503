package action

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/fieldbus"
	"github.com/millrace/millrace/internal/model"
)

// EntityType is that of an action in the audit log.
const EntityType = "ACTION"

var listing = db.Listing{
	Sort:   map[string]string{"createdTime": "created_time", "name": "name", "alarmType": "alarm_type"},
	Search: []string{"name", "alarm_type"},
}

// Service keeps the actions of all tenants. Methods may run concurrently.
type Service struct {
	database db.DB
	ports    *fieldbus.Ports

	mu sync.RWMutex
	// byTenant holds each tenant's actions, oldest first. A change replaces the slice.
	byTenant map[uuid.UUID][]*compiled
}

// Open loads the saved actions.
func Open(ctx context.Context, database db.DB, ports *fieldbus.Ports) (*Service, error) {
	var saved []Action
	if err := database.Read(ctx).Order("id").Find(&saved).Error; err != nil {
		return nil, fmt.Errorf("load actions: %w", err)
	}
	s := &Service{database: database, ports: ports, byTenant: map[uuid.UUID][]*compiled{}}
	for _, action := range saved {
		checked, err := compile(action)
		if err != nil {
			return nil, fmt.Errorf("load action %s: %w", action.ID, err)
		}
		s.byTenant[action.TenantID] = append(s.byTenant[action.TenantID], checked)
	}
	return s, nil
}

// Save creates an action, or replaces the one with its ID. It holds for every report that is run afterwards.
func (s *Service) Save(ctx context.Context, caller auth.Caller, action Action) (saved Action, err error) {
	err = s.database.Write(ctx, func(tx *db.Tx) error {
		saved, err = s.SaveIn(tx, caller, action)
		return err
	})
	return saved, err
}

// SaveIn is Save inside a larger transaction.
func (s *Service) SaveIn(tx *db.Tx, caller auth.Caller, action Action) (Action, error) {
	checked, err := s.save(tx, caller, action)
	if err != nil {
		return Action{}, err
	}
	tx.AfterCommit(func() { s.cache(checked.Action, checked) })
	return checked.Action, nil
}

func (s *Service) save(tx *db.Tx, caller auth.Caller, action Action) (*compiled, error) {
	change := audit.Added
	if action.ID == uuid.Nil {
		action.ID, action.CreatedTime, action.TenantID = uuid.Must(uuid.NewV7()), time.Now().UnixMilli(), caller.TenantID
	} else {
		old, err := find(tx.DB, caller, auth.Write, action.ID)
		if err != nil {
			return nil, err
		}
		change, action.CreatedTime, action.TenantID = audit.Updated, old.CreatedTime, old.TenantID
	}
	if err := caller.Check(auth.Write, action.subject()); err != nil {
		return nil, err
	}
	checked, err := compile(action)
	if err != nil {
		return nil, err
	}
	if action.Serial != nil {
		if _, err := s.grantedPort(tx.DB, action.TenantID, action.Serial.Port); err != nil {
			return nil, err
		}
	}
	if err := tx.Save(&checked.Action).Error; err != nil {
		return nil, fmt.Errorf("save action %s: %w", action.ID, err)
	}
	return checked, audit.Record(tx, caller.Did(change, action.subject(), checked.Action))
}

// Get reads one action.
func (s *Service) Get(ctx context.Context, caller auth.Caller, id uuid.UUID) (Action, error) {
	return find(s.database.Read(ctx), caller, auth.Read, id)
}

// List reads a page of the actions of the caller's tenant.
func (s *Service) List(ctx context.Context, caller auth.Caller, link db.PageLink) (db.Page[Action], error) {
	if err := caller.Check(auth.Read, auth.Subject{Type: EntityType, TenantID: caller.TenantID}); err != nil {
		return db.Page[Action]{}, err
	}
	return db.Paginate[Action](s.database.Read(ctx).Where("tenant_id = ?", caller.TenantID), link, listing)
}

// Delete removes an action. Commands that it has already made still go.
func (s *Service) Delete(ctx context.Context, caller auth.Caller, id uuid.UUID) error {
	return s.database.Write(ctx, func(tx *db.Tx) error { return s.DeleteIn(tx, caller, id) })
}

// DeleteIn is Delete inside a larger transaction.
func (s *Service) DeleteIn(tx *db.Tx, caller auth.Caller, id uuid.UUID) error {
	action, err := find(tx.DB, caller, auth.Delete, id)
	if err != nil {
		return err
	}
	if err := tx.Delete(&action).Error; err != nil {
		return fmt.Errorf("delete action %s: %w", id, err)
	}
	tx.AfterCommit(func() { s.cache(action, nil) })
	return audit.Record(tx, caller.Did(audit.Deleted, action.subject(), action))
}

// DeleteOfTenant removes the actions of a tenant that is being deleted.
func (s *Service) DeleteOfTenant(tx *db.Tx, tenant uuid.UUID) error {
	tx.AfterCommit(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.byTenant, tenant)
	})
	return tx.Exec("DELETE FROM action WHERE tenant_id = ?", tenant).Error
}

func find(reader *gorm.DB, caller auth.Caller, op auth.Operation, id uuid.UUID) (action Action, err error) {
	err = reader.Take(&action, "id = ?", id).Error
	if errors.Is(err, gorm.ErrRecordNotFound) {
		return Action{}, model.NotFoundf("no action has the id %s", id)
	}
	if err != nil {
		return Action{}, fmt.Errorf("read action %s: %w", id, err)
	}
	if err := caller.Check(op, action.subject()); err != nil {
		return Action{}, err
	}
	return action, nil
}

func (a *Action) subject() auth.Subject {
	return auth.Subject{Type: EntityType, ID: a.ID, Name: a.Name, TenantID: a.TenantID}
}

func (s *Service) of(tenant uuid.UUID) []*compiled {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byTenant[tenant]
}

// cache puts an action's new form in its place, or removes it if that is nil.
func (s *Service) cache(action Action, form *compiled) {
	s.mu.Lock()
	defer s.mu.Unlock()
	actions := slices.DeleteFunc(slices.Clone(s.byTenant[action.TenantID]), func(c *compiled) bool { return c.ID == action.ID })
	if form != nil {
		actions = append(actions, form)
		slices.SortFunc(actions, func(a, b *compiled) int { return slices.Compare(a.ID[:], b.ID[:]) }) // ids rise with time
	}
	s.byTenant[action.TenantID] = actions
}
