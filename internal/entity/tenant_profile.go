package entity

import (
	"encoding/json"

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
			return auth.Subject{Type: auth.TypeTenantProfile, ID: p.ID, Name: p.Name}
		},
		catalog: &catalog[TenantProfile]{member: "tenant", isDefault: func(p *TenantProfile) *bool { return &p.Default }},
		prepare: s.prepareTenantProfile, saved: s.tenantProfileSaved, deleting: s.deletingTenantProfile,
	}
}

func (s *Service) prepareTenantProfile(c *change, next, old *TenantProfile) error {
	if err := checkFields(field{"name", &next.Name, CheckName}, field{"description", next.Description, checkProse}); err != nil {
		return err
	}
	if err := next.ProfileData.complete(); err != nil {
		return err
	}
	return s.TenantProfiles.keepOneDefault(c, next, old)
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
	c.AfterCommit(func() { s.quotas.remove(old.ID) })
	return s.TenantProfiles.refuseIfNeeded(c, old)
}
