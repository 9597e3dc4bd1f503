package entity

import (
	"cmp"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// AssetProfile is ThingsBoard's asset profile. Only Name is required.
type AssetProfile struct {
	model.Meta
	Name                   string    `json:"name" required:"true"`
	Description            *string   `json:"description"`
	Image                  *string   `json:"image"`
	Default                bool      `json:"default" gorm:"column:is_default"`
	DefaultRuleChainID     uuid.UUID `json:"defaultRuleChainId"`
	DefaultEdgeRuleChainID uuid.UUID `json:"defaultEdgeRuleChainId"`
	DefaultDashboardID     uuid.UUID `json:"defaultDashboardId"`
	DefaultQueueName       *string   `json:"defaultQueueName"`
}

// AssetProfileJSON is an asset profile as ThingsBoard writes it.
type AssetProfileJSON struct {
	MetaJSON
	DefaultRuleChainID     *model.EntityID `json:"defaultRuleChainId"`
	DefaultEdgeRuleChainID *model.EntityID `json:"defaultEdgeRuleChainId"`
	DefaultDashboardID     *model.EntityID `json:"defaultDashboardId"`
	AssetProfile
}

// JSON gives ThingsBoard's form.
func (p AssetProfile) JSON() AssetProfileJSON {
	return AssetProfileJSON{
		AssetProfile: p, MetaJSON: metaToJSON(auth.TypeAssetProfile, p.Meta),
		DefaultRuleChainID:     model.IDOf(auth.TypeRuleChain, p.DefaultRuleChainID),
		DefaultEdgeRuleChainID: model.IDOf(auth.TypeRuleChain, p.DefaultEdgeRuleChainID),
		DefaultDashboardID:     model.IDOf(auth.TypeDashboard, p.DefaultDashboardID),
	}
}

// Entity gives the stored form.
func (j AssetProfileJSON) Entity() AssetProfile {
	p := j.AssetProfile
	p.ID, p.DefaultDashboardID = j.ID.UUID(), j.DefaultDashboardID.UUID()
	p.DefaultRuleChainID, p.DefaultEdgeRuleChainID = j.DefaultRuleChainID.UUID(), j.DefaultEdgeRuleChainID.UUID()
	return p
}

func (p *AssetProfile) published() any {
	form := p.JSON()
	form.Image = nil
	return form
}

func (s *Service) assetProfileStore() *Store[AssetProfile] {
	store := &Store[AssetProfile]{
		noun: "Asset profile", toJSON: (*AssetProfile).published,
		catalog: &catalog[AssetProfile]{
			member: "asset", isDefault: func(p *AssetProfile) *bool { return &p.Default },
			blank: func(name string) AssetProfile { return AssetProfile{Name: name} },
		},
		listing: db.Listing{
			Sort:   map[string]string{"createdTime": "created_time", "name": "name", "description": "description", "isDefault": "is_default"},
			Search: []string{"name"},
		},
		meta: func(p *AssetProfile) *model.Meta { return &p.Meta },
		subject: func(p *AssetProfile) auth.Subject {
			return auth.Subject{Type: auth.TypeAssetProfile, ID: p.ID, Name: p.Name, TenantID: p.TenantID}
		},
		prepare: s.prepareAssetProfile,
	}
	store.saved, store.deleting = store.retypeMembers, store.refuseIfNeeded
	return store
}

func (s *Service) prepareAssetProfile(c *change, next, old *AssetProfile) error {
	return cmp.Or(
		checkFields(
			field{"name", &next.Name, CheckName},
			field{"description", next.Description, checkProse},
			field{"image", next.Image, checkProse},
			field{"defaultQueueName", next.DefaultQueueName, checkLabel},
		),
		s.AssetProfiles.keepOneDefault(c, next, old),
		s.checkDashboard(c, next.TenantID, next.DefaultDashboardID),
	)
}
