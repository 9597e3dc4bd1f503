package rest

import (
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
)

func (s *server) inventoryRoutes() {
	s.assetRoutes()
	s.viewRoutes()
	s.dashboardRoutes()
	s.otaRoutes()
}

type assetInfoJSON struct {
	entity.AssetJSON
	entity.Owner
	AssetProfileName string `json:"assetProfileName"`
}

func (s *server) assetRoutes() {
	assets := holding[entity.Asset, entity.AssetJSON, assetInfoJSON]{
		resource: resource[entity.Asset, entity.AssetJSON]{s.Entities.Assets, entity.Asset.JSON, entity.AssetJSON.Entity},
		kind:     "asset", noun: "asset", entityType: auth.TypeAsset,
		toInfo:  func(a entity.Asset, owner entity.Owner) assetInfoJSON { return assetInfoJSON{a.JSON(), owner, a.Type} },
		filters: []listParameter{typeFilter, filterBy("assetProfileId", "The UUID of a profile.", uuid.Parse, entity.OfAssetProfile)},
	}
	handle(s, post("/api/asset", tenantUsers, "Create or replace an asset"), assets.saveNamed)
	assets.addRoutes(s)

	catalog[entity.AssetProfile, entity.AssetProfileJSON, ProfileInfoJSON]{
		resource: resource[entity.AssetProfile, entity.AssetProfileJSON]{s.Entities.AssetProfiles, entity.AssetProfile.JSON, entity.AssetProfileJSON.Entity},
		member:   "asset",
		toInfo: func(profile entity.AssetProfile) ProfileInfoJSON {
			p := profile.JSON()
			return ProfileInfoJSON{p.ID, p.TenantID, p.Name, p.Image, p.DefaultDashboardID}
		},
	}.addRoutes(s)
}

type entityViewInfoJSON struct {
	entity.EntityViewJSON
	entity.Owner
}

func (s *server) viewRoutes() {
	views := holding[entity.View, entity.EntityViewJSON, entityViewInfoJSON]{
		resource: resource[entity.View, entity.EntityViewJSON]{s.Entities.Views, entity.View.JSON, entity.EntityViewJSON.Entity},
		kind:     "entityView", noun: "entity view", entityType: auth.TypeEntityView,
		toInfo:  func(v entity.View, owner entity.Owner) entityViewInfoJSON { return entityViewInfoJSON{v.JSON(), owner} },
		filters: []listParameter{typeFilter},
	}
	handle(s, post("/api/entityView", tenantUsers, "Create or replace an entity view"), views.saveNamed)
	views.addRoutes(s)
}
