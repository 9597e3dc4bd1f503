package entity

import (
	"cmp"
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
)

// Inventory holds the stores of what a tenant owns besides devices.
type Inventory struct {
	Assets        *Store[Asset]
	AssetProfiles *Store[AssetProfile]
	Views         *Store[View]
	Dashboards    *Store[Dashboard]
	OTAPackages   *Store[OTAPackage]
}

func (s *Service) openInventory() {
	s.Inventory = Inventory{
		Assets:        register(s, auth.TypeAsset, s.assetStore()),
		AssetProfiles: register(s, auth.TypeAssetProfile, s.assetProfileStore()),
		Views:         register(s, auth.TypeEntityView, s.viewStore()),
		Dashboards:    register(s, auth.TypeDashboard, s.dashboardStore()),
		OTAPackages:   register(s, auth.TypeOTAPackage, s.otaStore()),
	}
	s.Observe(s.followOwners)
}

// followOwners keeps the inventory in step with tenants and customers.
func (s *Service) followOwners(tx *db.Tx, news Change) error {
	c := &change{Tx: tx, caller: news.Caller}
	switch old, wasCustomer := news.Old.(Customer); {
	case news.Subject.Type == auth.TypeTenant && news.Old == nil:
		return s.addDefaultAssetProfile(tx, news.Subject.ID)
	case wasCustomer && news.New == nil:
		return cmp.Or(s.Devices.release(c, &old), s.Assets.release(c, &old), s.Views.release(c, &old), s.reshare(c, &old, ShareNoMore))
	case wasCustomer && news.Subject.Name != old.Title:
		return s.reshare(c, &old, ShareAlso)
	}
	return nil
}

func (s *Service) addDefaultAssetProfile(tx *db.Tx, tenant uuid.UUID) error {
	return s.AssetProfiles.SaveIn(tx, auth.Internal(tenant), &AssetProfile{Name: "default", Default: true})
}

// mendInventory gives the tenants of an older release their asset profile, and drops uploads that a crash cut short.
func (s *Service) mendInventory(ctx context.Context) error {
	err := s.db.Write(ctx, func(tx *db.Tx) error {
		var tenants []uuid.UUID
		if err := tx.Table("tenant").Where("id NOT IN (SELECT tenant_id FROM asset_profile)").Pluck("id", &tenants).Error; err != nil {
			return err
		}
		for _, tenant := range tenants {
			if err := s.addDefaultAssetProfile(tx, tenant); err != nil {
				return err
			}
		}
		return tx.Exec(dropLooseChunks).Error
	})
	if err != nil {
		return fmt.Errorf("add default asset profiles and drop unfinished uploads: %w", err)
	}
	return nil
}
