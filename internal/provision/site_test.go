package provision_test

import (
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/platform"
	"github.com/millrace/millrace/internal/platform/platformtest"
)

// site is a tenant on the real platform. No housekeeping runs, so all SQL is the test's doing.
type site struct {
	*platform.Platform
	t      *testing.T
	stores platform.Foundation
	sql    *countedDB
	admin  auth.Caller
}

type countedDB struct {
	db.DB
	uses atomic.Int64
}

func (c *countedDB) Read(ctx context.Context) *gorm.DB {
	c.uses.Add(1)
	return c.DB.Read(ctx)
}

func (c *countedDB) WriteBehind(ctx context.Context, change db.Change) error {
	c.uses.Add(1)
	return c.DB.WriteBehind(ctx, change)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSite(t *testing.T) *site {
	s := &site{t: t, stores: platformtest.Foundation(t)}
	s.sql = &countedDB{DB: s.stores.DB}
	s.stores.DB = s.sql
	s.restart()
	s.admin = s.addTenant("Quarry")
	return s
}

func (s *site) restart() { s.Platform = must(platform.Open(s.t.Context(), s.stores)) }

func (s *site) addTenant(title string) auth.Caller {
	return auth.Internal(must(s.Entities.CreateTenant(s.t.Context(), title)))
}

// profileOf has its name for its key.
func profileOf(name, strategy string, settings map[string]any) entity.Profile {
	data := must(json.Marshal(map[string]any{"provisionConfiguration": settings}))
	return entity.Profile{Name: name, ProvisionType: strategy, ProvisionDeviceKey: &name, ProfileData: data}
}

func (s *site) saveProfile(profile entity.Profile) entity.Profile {
	return must(s.Entities.Profiles.Save(s.t.Context(), s.admin, profile))
}

func (s *site) saveDevice(device entity.Device) entity.Device {
	return must(s.Entities.Devices.Save(s.t.Context(), s.admin, device))
}

func (s *site) device(name string) *model.Device {
	return s.Entities.Directory.DeviceByName(s.admin.TenantID, name)
}

func (s *site) credentials(device uuid.UUID) entity.Credentials {
	return must(s.Entities.Credentials(s.t.Context(), s.admin, device))
}

func (s *site) column(query string) (values []string) {
	s.t.Helper()
	if err := s.sql.Read(s.t.Context()).Raw(query).Scan(&values).Error; err != nil {
		s.t.Fatal(err)
	}
	return values
}

func (s *site) wantColumn(query string, want ...string) {
	s.t.Helper()
	if got := s.column(query); !slices.Equal(got, want) {
		s.t.Errorf("%s\ngives %q, want %q", query, got, want)
	}
}

// wantNoSQL fails the test if body uses the database.
func (s *site) wantNoSQL(body func()) {
	s.t.Helper()
	before := s.sql.uses.Load()
	if body(); s.sql.uses.Load() != before {
		s.t.Errorf("the database was used %d times", s.sql.uses.Load()-before)
	}
}
