package entity

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// TenantProfile is ThingsBoard's tenant profile: the limits of the tenants that have it.
type TenantProfile struct {
	model.Meta
	Name                 string            `json:"name" required:"true"`
	Description          *string           `json:"description"`
	Default              bool              `json:"default" gorm:"column:is_default"`
	IsolatedTbRuleEngine bool              `json:"isolatedTbRuleEngine" doc:"Kept, and without effect."`
	ProfileData          TenantProfileData `json:"profileData" gorm:"serializer:json"`
}

// TenantProfileData is kept as sent.
type TenantProfileData struct {
	Configuration      json.RawMessage `json:"configuration" doc:"The limits, such as maxDevices."`
	QueueConfiguration json.RawMessage `json:"queueConfiguration"`
}

// TenantProfileJSON is a tenant profile as ThingsBoard writes it.
type TenantProfileJSON struct {
	MetaJSON
	Version *int64 `json:"version,omitempty" doc:"A tenant profile has none."`
	TenantProfile
}

// JSON gives ThingsBoard's form.
func (p TenantProfile) JSON() TenantProfileJSON {
	return TenantProfileJSON{TenantProfile: p, MetaJSON: metaToJSON(auth.TypeTenantProfile, p.Meta)}
}

// Entity gives the stored form.
func (j TenantProfileJSON) Entity() TenantProfile {
	p := j.TenantProfile
	p.ID = j.ID.UUID()
	return p
}

func (s *Service) tenantProfileStore() *Store[TenantProfile] {
	return &Store[TenantProfile]{
		noun: "Tenant profile", toJSON: func(p *TenantProfile) any { return p.JSON() },
		listing: db.Listing{
			Sort:   map[string]string{"createdTime": "created_time", "id": "id", "name": "name", "description": "description", "isDefault": "is_default"},
			Search: []string{"name"},
		},
		meta: func(p *TenantProfile) *model.Meta { return &p.Meta },
		subject: func(p *TenantProfile) auth.Subject {
			return auth.Subject{Type: auth.TypeTenantProfile, ID: p.ID, Name: p.Name, TenantID: uuid.Nil}
		},
		prepare: prepareTenantProfile, saved: s.tenantProfileSaved, deleting: s.deletingTenantProfile,
	}
}

func prepareTenantProfile(c *change, next, old *TenantProfile) error {
	if err := checkFields(field{"name", &next.Name, CheckName}, field{"description", next.Description, checkProse}); err != nil {
		return err
	}
	if err := next.ProfileData.complete(); err != nil {
		return err
	}
	// There is always a default profile: only SetDefaultTenantProfile moves the mark.
	if next.Default = next.Default || old != nil && old.Default; !next.Default {
		return nil
	}
	if taken, err := c.exists("tenant_profile", "is_default AND id <> ?", next.ID); err != nil || taken {
		return cmp.Or(err, model.Invalidf("default is true, but another profile is the default: save with false, then POST /api/tenantProfile/{id}/default"))
	}
	return nil
}

// complete gives the configuration the type that ThingsBoard's clients insist on.
func (d *TenantProfileData) complete() (err error) {
	configuration := map[string]json.RawMessage{}
	if !isNull(d.Configuration) && json.Unmarshal(d.Configuration, &configuration) != nil {
		return model.Invalidf("profileData.configuration must be a JSON object")
	}
	configuration["type"] = json.RawMessage(`"DEFAULT"`)
	d.Configuration, err = json.Marshal(configuration)
	return err
}

func (s *Service) tenantProfileSaved(c *change, next, _ *TenantProfile) error {
	limits, err := next.limits()
	if id := next.ID; err == nil {
		c.AfterCommit(func() { s.quotas.putProfile(id, limits) })
	}
	return err
}

func (s *Service) deletingTenantProfile(c *change, old *TenantProfile) error {
	if old.Default {
		return model.Invalidf("The default tenant profile cannot be deleted: make another the default first")
	}
	if used, err := c.exists("tenant", "tenant_profile_id = ?", old.ID); err != nil || used {
		return cmp.Or(err, model.Invalidf("Tenant profile %q still has tenants: give them another first", old.Name))
	}
	c.AfterCommit(func() { s.quotas.remove(old.ID) })
	return nil
}

// DefaultTenantProfile reads the profile of tenants that are saved without one.
func (s *Service) DefaultTenantProfile(ctx context.Context, caller auth.Caller) (TenantProfile, error) {
	return s.defaultTenantProfile(s.db.Read(ctx), caller)
}

func (s *Service) defaultTenantProfile(handle *gorm.DB, caller auth.Caller) (TenantProfile, error) {
	return s.TenantProfiles.take(handle.Where("is_default = ?", true), caller, auth.Read, "default", true)
}

// SetDefaultTenantProfile moves the mark. Tenants keep the profile that they have.
func (s *Service) SetDefaultTenantProfile(ctx context.Context, caller auth.Caller, id uuid.UUID) (profile TenantProfile, err error) {
	err = s.write(ctx, caller, func(c *change) error {
		if profile, err = s.TenantProfiles.load(c.DB, caller, auth.Write, id); err != nil || profile.Default {
			return err
		}
		if err := c.Exec("UPDATE tenant_profile SET is_default = FALSE").Error; err != nil {
			return fmt.Errorf("unmark the default tenant profile: %w", err)
		}
		profile.Default = true
		return s.TenantProfiles.save(c, &profile)
	})
	return profile, err
}
