package entity

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

type tenant struct {
	ID          uuid.UUID
	CreatedTime int64
	Version     int64
	Title       string
}

// FindTenant gives the tenant that a setting names by id or title, or for "" the first one. It checks no permission.
func (s *Service) FindTenant(ctx context.Context, name string) (uuid.UUID, error) {
	query := s.db.Read(ctx).Order("created_time, id")
	// An id is never matched as a title, or a tenant could be titled with another's id.
	if id, err := uuid.Parse(name); err == nil {
		query = query.Where("id = ?", id)
	} else if name != "" {
		query = query.Where("title = ?", name)
	}
	var found []tenant
	switch err := query.Limit(2).Find(&found).Error; {
	case err != nil:
		return uuid.Nil, fmt.Errorf("find tenant %q: %w", name, err)
	case len(found) == 0:
		return uuid.Nil, model.NotFoundf("no tenant has the id or title %q", name)
	case len(found) > 1 && name != "":
		return uuid.Nil, model.Invalidf("several tenants have the title %q: give an id", name)
	}
	return found[0].ID, nil
}

// CreateTenant adds a tenant with its default device profile. It checks no permission.
func (s *Service) CreateTenant(ctx context.Context, title string) (id uuid.UUID, err error) {
	err = s.db.Write(ctx, func(tx *db.Tx) error {
		id, err = s.InsertTenant(tx, title)
		return err
	})
	return id, err
}

// InsertTenant is CreateTenant inside a larger transaction.
func (s *Service) InsertTenant(tx *db.Tx, title string) (uuid.UUID, error) {
	if err := checkFields(field{"title", &title, CheckName}); err != nil {
		return uuid.Nil, err
	}
	created := tenant{Version: 1, Title: title}
	created.ID, created.CreatedTime = model.NewID()
	if err := tx.Create(&created).Error; err != nil {
		return uuid.Nil, fmt.Errorf("create tenant %q: %w", title, err)
	}
	c := &change{Tx: tx, caller: auth.Internal(created.ID)}
	if err := c.record(audit.Added, auth.Subject{Type: auth.TypeTenant, ID: created.ID, TenantID: created.ID, Name: title}, nil); err != nil {
		return uuid.Nil, err
	}
	return created.ID, s.Profiles.save(c, &Profile{Name: "default", Default: true})
}
