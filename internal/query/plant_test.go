package query_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/platform"
	"github.com/millrace/millrace/internal/platform/platformtest"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/relation"
)

// plant is a tenant with an administrator, and a customer with a user.
type plant struct {
	*platform.Platform
	t                testing.TB
	db               db.DB
	tenant, customer uuid.UUID
	admin, driver    auth.Caller
}

func newPlant(t testing.TB) *plant {
	t.Helper()
	stores := platformtest.Foundation(t)
	p := &plant{Platform: platformtest.Open(t, stores), t: t, db: stores.DB}
	p.tenant = must(p.Entities.CreateTenant(t.Context(), "Quarry"))
	p.admin = p.user(auth.User{Email: "admin@example.com", Authority: auth.TenantAdmin})
	p.customer = must(p.Entities.Customers.Save(t.Context(), p.admin, entity.Customer{Title: "Haulier", Contact: entity.Contact{City: new("Leeds")}})).ID
	p.driver = p.user(auth.User{Email: "driver@example.com", Authority: auth.CustomerUser, CustomerID: p.customer, FirstName: new("Ada"), LastName: new("Low")})
	return p
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func (p *plant) user(user auth.User) auth.Caller {
	user.TenantID = p.tenant
	user = must(p.Auth.CreateUser(p.t.Context(), user, ""))
	return auth.Caller{UserID: user.ID, Email: user.Email, TenantID: p.tenant, CustomerID: user.CustomerID, Authority: user.Authority}
}

func (p *plant) device(name, subtype string, customer uuid.UUID) model.EntityID {
	saved := must(p.Entities.Devices.Save(p.t.Context(), p.admin, entity.Device{Name: name, Type: subtype, CustomerID: customer}))
	return model.EntityID{EntityType: auth.TypeDevice, ID: saved.ID}
}

func (p *plant) asset(name, subtype string, customer uuid.UUID) model.EntityID {
	saved := must(p.Entities.Assets.Save(p.t.Context(), p.admin, entity.Asset{Name: name, Type: subtype, CustomerID: customer}))
	return model.EntityID{EntityType: auth.TypeAsset, ID: saved.ID}
}

// fleet registers devices as the pipeline does.
func (p *plant) fleet(size int, profileOf func(i int) string) []uuid.UUID {
	registrations := make([]entity.Registration, size)
	for i := range registrations {
		registrations[i] = entity.Registration{TenantID: p.tenant, Name: fmt.Sprintf("Unit %06d", i*7919%size), Profile: profileOf(i)}
	}
	check(p.Entities.Register(p.t.Context(), registrations))
	ids := make([]uuid.UUID, size)
	for i := range ids {
		ids[i] = p.Entities.Directory.DeviceByName(p.tenant, registrations[i].Name).ID
	}
	return ids
}

func (p *plant) relate(from model.EntityID, relationType string, to model.EntityID) {
	must(p.Relations.Save(p.t.Context(), p.admin, relation.Relation{From: from, To: to, Type: relationType}))
}

func (p *plant) setAttribute(scope model.Scope, datum model.Datum, entities ...uuid.UUID) {
	check(p.db.Write(p.t.Context(), func(tx *db.Tx) (err error) {
		for i := 0; err == nil && i < len(entities); i++ {
			err = p.Attributes.Put(tx, auth.Subject{ID: entities[i], TenantID: p.tenant}, scope, []model.Datum{datum})
		}
		return err
	}))
}

func (p *plant) setLatest(id uuid.UUID, key string, value model.Value) {
	now := time.Now().UnixNano()
	entry := latest.Entry{Key: key, Newest: model.Newest{Time: now, Arrived: now, Value: value}}
	check(p.Telemetry.WriteLatest(p.t.Context(), []latest.Row{{Entity: id, Values: []latest.Entry{entry}}}))
}

func decode[T any](text string) (value T) {
	check(json.Unmarshal([]byte(text), &value))
	return value
}

func encode(value any) string { return string(must(json.Marshal(value))) }

const byName = `"pageLink":{"pageSize":100,"sortOrder":{"key":{"type":"ENTITY_FIELD","key":"name"}}}`

// wantNames checks what a query with these members finds, by name, and that it counts as many.
func (p *plant) wantNames(caller auth.Caller, members, wanted string) {
	p.t.Helper()
	page, err := p.Queries.Find(p.t.Context(), caller, decode[query.EntityQuery]("{"+byName+","+members+"}"))
	names := make([]string, len(page.Data))
	for i, found := range page.Data {
		names[i] = found.Subject.Name
	}
	count, _ := p.Queries.Count(p.t.Context(), caller, decode[query.CountQuery]("{"+members+"}"))
	if got := strings.Join(names, ","); err != nil || got != wanted || count != page.TotalElements {
		p.t.Errorf("%s asks %s: got %q, count %d, error %v; want %q", caller.Email, members, got, count, err, wanted)
	}
}
