package entity_test

import (
	"context"
	"io"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/platform"
	"github.com/millrace/millrace/internal/platform/platformtest"
)

// expiringHandles lets a test pass the deadline that a server's handles have.
type expiringHandles struct {
	db.DB
	cancels []context.CancelFunc
}

func (e *expiringHandles) Read(ctx context.Context) *gorm.DB {
	ctx, cancel := context.WithCancel(ctx)
	e.cancels = append(e.cancels, cancel)
	return e.DB.Read(ctx)
}

func TestASlowDownloadOutlastsAHandle(t *testing.T) {
	ctx, stores := t.Context(), platformtest.Foundation(t)
	handles := &expiringHandles{DB: stores.DB}
	stores.DB = handles
	services, err := platform.Open(ctx, stores) // with no housekeeping to share the handles
	s := platformtest.Site{Platform: services, T: t, Stores: stores}
	s.Check(err)
	admin := s.AddTenant("Quarry")
	profile, err := s.Entities.Profiles.Default(ctx, admin)
	s.Check(err)
	firmware, err := s.Entities.OTAPackages.Save(ctx, admin, entity.OTAPackage{ProfileID: profile.ID, Type: entity.Firmware, Title: "pump", Release: "1"})
	s.Check(err)
	firmware, err = s.Entities.UploadOTA(ctx, admin, firmware.ID, entity.OTAUpload{
		Content: strings.NewReader("head, tail"), Checksum: func() (string, string, error) { return "SHA256", "", nil },
	})
	s.Check(err)

	file := s.Entities.OTAFile(ctx, firmware)
	_, err = io.CopyN(io.Discard, file, int64(len("head, ")))
	s.Check(err)
	for _, cancel := range handles.cancels {
		cancel()
	}
	if rest, err := io.ReadAll(file); string(rest) != "tail" || err != nil {
		t.Errorf("the rest is %q, %v", rest, err)
	}
}
