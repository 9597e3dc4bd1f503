package entity

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// Tenant is ThingsBoard's tenant. It belongs to the system, so its TenantID is uuid.Nil.
type Tenant struct {
	model.Meta
	Contact
	Title          string          `json:"title" required:"true"`
	Region         *string         `json:"region"`
	ProfileID      uuid.UUID       `json:"tenantProfileId" gorm:"column:tenant_profile_id"`
	AdditionalInfo json.RawMessage `json:"additionalInfo" gorm:"serializer:json"`
	// Closed is set once deletion has begun.
	Closed bool `json:"-"`
}

// TenantJSON is a tenant as ThingsBoard writes it.
type TenantJSON struct {
	MetaJSON
	Name      string          `json:"name" doc:"The title again."`
	ProfileID *model.EntityID `json:"tenantProfileId" doc:"Default: the default tenant profile."`
	Tenant
}

// JSON gives ThingsBoard's form.
func (t Tenant) JSON() TenantJSON {
	j := TenantJSON{Tenant: t, MetaJSON: metaToJSON(auth.TypeTenant, t.Meta), Name: t.Title, ProfileID: model.IDOf(auth.TypeTenantProfile, t.ProfileID)}
	j.TenantID = j.ID
	return j
}

// Entity gives the stored form.
func (j TenantJSON) Entity() Tenant {
	t := j.Tenant
	t.ID, t.ProfileID = j.ID.UUID(), j.ProfileID.UUID()
	return t
}

func (s *Service) tenantStore() *Store[Tenant] {
	return &Store[Tenant]{
		noun: "Tenant", nameColumn: "title", toJSON: func(t *Tenant) any { return t.JSON() },
		listing: contactListing(map[string]string{
			"region": "region", "tenantProfileName": "(SELECT name FROM tenant_profile WHERE tenant_profile.id = tenant_profile_id)",
		}),
		meta: func(t *Tenant) *model.Meta { return &t.Meta }, subject: (*Tenant).subject,
		prepare: s.prepareTenant, saved: s.tenantSaved, deleting: s.deletingTenant,
	}
}

func (t *Tenant) subject() auth.Subject {
	return auth.Subject{Type: auth.TypeTenant, ID: t.ID, Name: t.Title, TenantID: t.ID}
}

func (s *Service) prepareTenant(c *change, next, old *Tenant) error {
	if next.Closed = old != nil && old.Closed; next.Closed {
		return errTenantClosed
	}
	if err := checkFields(append(next.fields(), field{"title", &next.Title, CheckName}, field{"region", next.Region, checkLabel})...); err != nil {
		return err
	}
	profile, err := s.TenantProfiles.choose(c, next.ProfileID, "")
	next.ProfileID = profile.ID
	return err
}

func (s *Service) tenantSaved(c *change, next, old *Tenant) error {
	saved := *next
	c.AfterCommit(func() { s.quotas.putTenant(&saved) })
	if old != nil {
		return nil
	}
	return s.Profiles.save(c.within(next.ID), &Profile{Name: "default", Default: true})
}

// TenantProfileName gives the name of the tenant's profile, from memory.
func (s *Service) TenantProfileName(tenant uuid.UUID) string {
	return s.TenantLimits(tenant).profileName
}

// FindTenant gives the tenant that a setting names by id or title, or for "" the first one. It checks no permission.
func (s *Service) FindTenant(ctx context.Context, name string) (uuid.UUID, error) {
	query := s.db.Read(ctx).Where("NOT closed").Order("created_time, id")
	// An id is never matched as a title, or a tenant could be titled with another's id.
	if id, err := uuid.Parse(name); err == nil {
		query = query.Where("id = ?", id)
	} else if name != "" {
		query = query.Where("title = ?", name)
	}
	var found []Tenant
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
	created := Tenant{Title: title}
	err := s.Tenants.save(&change{Tx: tx, caller: auth.Internal(uuid.Nil)}, &created)
	return created.ID, err
}
