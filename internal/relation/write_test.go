package relation_test

import (
	"context"
	"testing"

	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/platform/platformtest"
	"github.com/millrace/millrace/internal/relation"
)

// busyReaders refuses the reads of a context that it has marked, where a full pool would keep them waiting.
type busyReaders struct{ db.DB }

func (b busyReaders) Read(ctx context.Context) *gorm.DB {
	handle := b.DB.Read(ctx)
	if ctx.Value(busyReaders{}) != nil {
		_ = handle.AddError(db.ErrUnavailable)
	}
	return handle
}

func TestDeleteAllDoesNotHoldTheWriterForAReader(t *testing.T) {
	stores := platformtest.Foundation(t)
	stores.DB = busyReaders{stores.DB}
	s, ctx := platformtest.OpenSite(t, stores), t.Context()
	admin := s.AddTenant("Quarry")
	pump := s.AddDevice(admin, "pump").EntityID()
	pit, err := s.Entities.Assets.Save(ctx, admin, entity.Asset{Name: "pit"})
	s.Check(err)
	_, err = s.Relations.Save(ctx, admin, relation.Relation{From: model.EntityID{EntityType: auth.TypeAsset, ID: pit.ID}, To: pump, Type: relation.Contains})
	s.Check(err)

	s.Check(s.Relations.DeleteAll(context.WithValue(ctx, busyReaders{}, true), admin, pump, ""))
	if left, err := s.Relations.Walk(ctx, relation.Walk{Root: pump, Direction: relation.To}); len(left) != 0 || err != nil {
		t.Errorf("left: %v, %v", left, err)
	}
}
