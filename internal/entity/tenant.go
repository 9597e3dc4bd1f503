package entity

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
)

type tenant struct {
	ID          uuid.UUID
	CreatedTime int64
	Version     int64
	Title       string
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
	created.ID, created.CreatedTime = newID()
	if err := tx.Create(&created).Error; err != nil {
		return uuid.Nil, fmt.Errorf("create tenant %q: %w", title, err)
	}
	c := &change{Tx: tx, caller: auth.Internal(created.ID)}
	if err := c.record(audit.Added, auth.Subject{Type: auth.TypeTenant, ID: created.ID, TenantID: created.ID, Name: title}, nil); err != nil {
		return uuid.Nil, err
	}
	return created.ID, s.Profiles.save(c, &Profile{Name: "default", Default: true})
}
