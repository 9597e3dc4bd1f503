package entity

import (
	"encoding/json"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// Asset is ThingsBoard's asset: a site, a line or anything else that does not report by itself. Only Name is required.
type Asset struct {
	model.Meta
	CustomerID     uuid.UUID       `json:"customerId"`
	ProfileID      uuid.UUID       `json:"assetProfileId" gorm:"column:asset_profile_id"`
	Name           string          `json:"name" required:"true"`
	Type           string          `json:"type" doc:"The profile's name. Without assetProfileId it picks the profile, which is created if missing."`
	Label          *string         `json:"label"`
	AdditionalInfo json.RawMessage `json:"additionalInfo" gorm:"serializer:json"`
}

// AssetJSON is an asset as ThingsBoard writes it.
type AssetJSON struct {
	MetaJSON
	CustomerID *model.EntityID `json:"customerId"`
	ProfileID  *model.EntityID `json:"assetProfileId"`
	Asset
}

// JSON gives ThingsBoard's form.
func (a Asset) JSON() AssetJSON {
	return AssetJSON{
		Asset: a, MetaJSON: metaToJSON(auth.TypeAsset, a.Meta),
		CustomerID: model.OwnerID(auth.TypeCustomer, a.CustomerID), ProfileID: model.IDOf(auth.TypeAssetProfile, a.ProfileID),
	}
}

// Entity gives the stored form.
func (j AssetJSON) Entity() Asset {
	a := j.Asset
	a.ID, a.CustomerID, a.ProfileID = j.ID.UUID(), j.CustomerID.UUID(), j.ProfileID.UUID()
	return a
}

func (a *Asset) subject() auth.Subject {
	return auth.Subject{Type: auth.TypeAsset, ID: a.ID, Name: a.Name, TenantID: a.TenantID, CustomerID: a.CustomerID}
}

func (s *Service) assetStore() *Store[Asset] {
	return &Store[Asset]{
		noun: "Asset", toJSON: func(a *Asset) any { return a.JSON() },
		listing: db.Listing{
			Sort: map[string]string{
				"createdTime": "created_time", "name": "name", "type": "type", "assetProfileName": "type", "label": "label",
				"customerTitle": customerTitleOf("asset"),
			},
			Search: []string{"name", "label", "type"},
		},
		meta: func(a *Asset) *model.Meta { return &a.Meta }, subject: (*Asset).subject,
		customer: func(a *Asset) *uuid.UUID { return &a.CustomerID },
		prepare:  s.prepareAsset,
		deleting: func(c *change, old *Asset) error { return refuseIfViewed(c, old.subject()) },
	}
}

func (s *Service) prepareAsset(c *change, next, _ *Asset) error {
	err := checkFields(field{"name", &next.Name, CheckName}, field{"type", optional(next.Type), CheckName}, field{"label", next.Label, checkLabel})
	if err != nil {
		return err
	}
	profile, err := s.AssetProfiles.choose(c, next.ProfileID, next.Type)
	next.ProfileID, next.Type = profile.ID, profile.Name
	return err
}
