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

// mendInventory supplies what an older release did not store, and drops uploads that a crash cut short.
func (s *Service) mendInventory(ctx context.Context) error {
	err := s.db.Write(ctx, func(tx *db.Tx) error {
		return cmp.Or(s.addMissingAssetProfiles(tx), addMissingSearchTexts(tx), tx.Exec(dropLooseChunks).Error)
	})
	if err != nil {
		return fmt.Errorf("bring the inventory up to date: %w", err)
	}
	return nil
}

func (s *Service) addMissingAssetProfiles(tx *db.Tx) error {
	var tenants []uuid.UUID
	err := tx.Table("tenant").Where("NOT closed AND id NOT IN (SELECT tenant_id FROM asset_profile)").Pluck("id", &tenants).Error
	for i := 0; err == nil && i < len(tenants); i++ {
		err = s.addDefaultAssetProfile(tx, tenants[i])
	}
	return err
}

// addMissingSearchTexts is no migration because SQLite lowers only ASCII letters.
func addMissingSearchTexts(tx *db.Tx) error {
	var devices []Device
	err := tx.Select("id, name, label").Where("search_text IS NULL").Find(&devices).Error
	for i := 0; err == nil && i < len(devices); i++ {
		_, err = tx.Run("UPDATE device SET search_text = ? WHERE id = ?", devices[i].searchText(), devices[i].ID.String())
	}
	return err
}
