package attribute_test

import (
	"errors"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

func TestAViewCopiesAttributesOnlyForThoseWhoCanReadItsTarget(t *testing.T) {
	p := newPlant(t, 100)
	customer := auth.Caller{TenantID: p.admin.TenantID, CustomerID: uuid.New(), Authority: auth.CustomerUser}
	p.Check(p.Stores.DB.Write(t.Context(), func(tx *db.Tx) error {
		return tx.Exec("INSERT INTO customer (id, created_time, tenant_id, version, title) VALUES (?, 1, ?, 1, 'Haulier')", customer.CustomerID, customer.TenantID).Error
	}))
	p.Check(p.save(model.ServerScope, number("limit", 70), number("model", 3), number("price", 900)))
	p.Check(p.save(model.SharedScope, number("limit", 1)))
	view := entity.View{Name: "pump", Type: "pumps", CustomerID: customer.CustomerID, TargetType: auth.TypeDevice, TargetID: p.pump.ID}
	view.Keys.Attributes.SS = []string{"limit", "model", "missing"}
	view = must(p.Entities.Views.Save(t.Context(), p.admin, view))
	p.wantValues(view.ID, model.SharedScope)

	p.Check(p.save(model.ServerScope, number("limit", 80)))
	view.Name = "my pump"
	view = must(p.Entities.Views.Save(t.Context(), customer, view))
	view.Keys.Attributes.SS = []string{"limit", "price"}
	if _, err := p.Entities.Views.Save(t.Context(), customer, view); !errors.Is(err, model.ErrForbidden) {
		t.Errorf("a customer user adding a key gets %v", err)
	}
	p.wantValues(view.ID, model.ServerScope, number("limit", 70), number("model", 3))

	must(p.Entities.Views.Save(t.Context(), p.admin, view))
	p.wantValues(view.ID, model.ServerScope, number("limit", 80), number("price", 900))
}
