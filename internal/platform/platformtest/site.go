package platformtest

import (
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/platform"
)

// Site is the services, with the steps that most tests take. A step that fails ends the test.
type Site struct {
	*platform.Platform
	T      testing.TB
	Stores platform.Foundation
}

// OpenSite is Open for a Site.
func OpenSite(t testing.TB, stores platform.Foundation) *Site {
	t.Helper()
	return &Site{Open(t, stores), t, stores}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Check ends the test on an error.
func (s *Site) Check(err error) {
	s.T.Helper()
	check(s.T, err)
}

// Exec runs a statement behind the services' backs.
func (s *Site) Exec(statement string, args ...any) {
	s.T.Helper()
	s.Check(s.Stores.DB.Write(s.T.Context(), func(tx *db.Tx) error { return tx.Exec(statement, args...).Error }))
}

// AddTenant gives Millrace itself as the new tenant's administrator.
func (s *Site) AddTenant(title string) auth.Caller {
	s.T.Helper()
	tenant, err := s.Entities.CreateTenant(s.T.Context(), title)
	s.Check(err)
	return auth.Internal(tenant)
}

// AddUser adds a user of a customer or, for uuid.Nil, an administrator.
func (s *Site) AddUser(email string, tenant, customer uuid.UUID) auth.Caller {
	s.T.Helper()
	user := auth.User{Meta: model.Meta{TenantID: tenant}, Email: email, CustomerID: customer, Authority: auth.CustomerUser}
	if customer == uuid.Nil {
		user.Authority = auth.TenantAdmin
	}
	user, err := s.Auth.CreateUser(s.T.Context(), user, "")
	s.Check(err)
	return auth.Caller{UserID: user.ID, Email: email, TenantID: tenant, CustomerID: customer, Authority: user.Authority}
}

// AddDevice adds a device of the default profile.
func (s *Site) AddDevice(admin auth.Caller, name string) auth.Subject {
	s.T.Helper()
	device, err := s.Entities.Devices.Save(s.T.Context(), admin, entity.Device{Name: name})
	s.Check(err)
	return auth.DeviceSubject(device.Listed())
}
