package entity

import (
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
)

func TestStartSuppliesWhatIsMissingAndDropsUnfinishedUploads(t *testing.T) {
	p := newPlant(t)
	p.save(Device{Name: "kiln", Label: new("ÖFEN")})
	profile := must(p.Profiles.Default(t.Context(), p.admin))
	awaiting := must(p.OTAPackages.Save(t.Context(), p.admin, OTAPackage{ProfileID: profile.ID, Type: Firmware, Title: "fw", Release: "1"}))
	must(0, p.db.Write(t.Context(), func(tx *db.Tx) error {
		must(tx.Run("DELETE FROM asset_profile"))
		must(tx.Run("UPDATE device SET search_text = NULL"))
		return tx.Exec("INSERT INTO ota_chunk VALUES (?, ?, 0, ?)", awaiting.ID, uuid.New(), []byte{1}).Error
	}))
	restarted := must(Open(t.Context(), p.db, p.checkAlarms))
	if found := must(restarted.Devices.List(t.Context(), p.admin, db.PageLink{PageSize: 1, TextSearch: "öfen"})); len(found.Data) != 1 {
		t.Errorf("a search by label finds %+v", found)
	}
	var chunks int64
	p.db.Read(t.Context()).Table("ota_chunk").Count(&chunks)
	if found, err := restarted.AssetProfiles.Default(t.Context(), p.admin); found.Name != "default" || chunks != 0 {
		t.Errorf("the default asset profile is %+v, %v, and %d chunks are left", found, err, chunks)
	}
}
