package attribute_test

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/attribute"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/platform/platformtest"
)

// plant is a tenant with one device.
type plant struct {
	*platformtest.Site
	admin auth.Caller
	pump  auth.Subject
}

func newPlant(t testing.TB, keysPerScope int) *plant {
	stores := platformtest.Foundation(t)
	stores.Limits.KeysPerDevice = keysPerScope
	p := &plant{Site: platformtest.OpenSite(t, stores)}
	p.admin = p.AddTenant("Quarry")
	p.pump = p.AddDevice(p.admin, "pump")
	return p
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (p *plant) save(scope model.Scope, values ...model.Datum) error {
	return p.Attributes.Save(p.T.Context(), p.admin, p.pump.EntityID(), scope, values)
}

func (p *plant) wantValues(entity uuid.UUID, scope model.Scope, want ...model.Datum) {
	p.T.Helper()
	if got := must(p.Attributes.Read(p.T.Context(), entity, scope)); !slices.Equal(got, want) {
		p.T.Errorf("%s has %v, want %v", scope, got, want)
	}
}

func (p *plant) column(tenant uuid.UUID, key string) *attribute.Column {
	return must(p.Attributes.Column(p.T.Context(), tenant, model.ServerScope, key))
}

// wantInColumn takes the zero Datum for none.
func (p *plant) wantInColumn(column *attribute.Column, want model.Datum) {
	p.T.Helper()
	if got, ok := column.Get(p.pump.ID); ok != (want != model.Datum{}) || ok && got != want {
		p.T.Errorf("the column has %v, %t; want %v", got, ok, want)
	}
}

func number(key string, n int64) model.Datum {
	return model.Datum{Key: key, Ts: 1, Value: model.Int(n)}
}

func TestValuesComeBackExactly(t *testing.T) {
	p := newPlant(t, 100)
	var values []model.Datum
	for i, value := range []model.Value{
		model.Bool(false), model.Bool(true), model.Int(math.MinInt64), model.Int(1<<53 + 1), model.Float(21), model.Float(math.Copysign(0, -1)),
		model.Float(math.SmallestNonzeroFloat64), model.String(""), model.String("007"), model.String("a\x00'温度"), model.JSON(`{"b":1.50,"a":[]}`),
	} {
		values = append(values, model.Datum{Key: string(rune('a' + i)), Ts: int64(i + 1), Value: value})
	}
	p.Check(p.save(model.SharedScope, number("a", 0)))
	p.Check(p.save(model.SharedScope, append([]model.Datum{number("b", 0)}, values...)...))
	p.wantValues(p.pump.ID, model.SharedScope, values...)
	p.wantValues(p.pump.ID, model.ServerScope)
	if got := must(p.Attributes.Read(t.Context(), p.pump.ID, model.SharedScope, "b", "\x00", "a", "b", "missing")); !slices.Equal(got, values[:2]) {
		t.Errorf("named keys give %v", got)
	}
}

func TestARefusedWriteLeavesNothing(t *testing.T) {
	p := newPlant(t, 3)
	p.Check(p.save(model.ServerScope, number("a", 1), number("b", 1)))
	for complaint, bad := range map[string]model.Datum{
		"3 attributes": number("d", 2), "blank": number(" ", 2), "255 bytes": number(strings.Repeat("k", 256), 2), "NUL": number("\x00", 2),
		"no value": {Key: "b"}, "1048576 bytes": {Key: "b", Value: model.String(strings.Repeat("x", 1<<20+1))},
	} {
		p.Check(p.Stores.DB.Write(t.Context(), func(tx *db.Tx) error {
			err := p.Attributes.Put(tx, p.pump, model.ServerScope, []model.Datum{number("a", 2), number("c", 2), bad})
			if !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), complaint) {
				t.Errorf("Put() = %v, want a complaint of %q", err, complaint)
			}
			return nil
		}))
	}
	p.wantValues(p.pump.ID, model.ServerScope, number("a", 1), number("b", 1))
	for _, scope := range []model.Scope{model.ServerScope, model.ServerScope, model.SharedScope} {
		p.Check(p.save(scope, number("a", 3), number("b", 3), number("c", 3)))
	}
}

func TestOnlyCommitsReachColumnsAndSubscribers(t *testing.T) {
	p := newPlant(t, 100)
	p.Check(p.save(model.ServerScope, number("limit", 70)))
	column, foreign := p.column(p.admin.TenantID, "limit"), p.column(uuid.New(), "limit")
	p.wantInColumn(column, number("limit", 70))
	var heard []live.Update
	defer p.Live.Subscribe(live.Topic{Kind: live.Attributes, ID: p.pump.ID}, func(update live.Update) { heard = append(heard, update) })()

	_ = p.Stores.DB.Write(t.Context(), func(tx *db.Tx) error {
		return errors.Join(p.Attributes.Put(tx, p.pump, model.ServerScope, []model.Datum{number("limit", 0)}), errors.New("undo"))
	})
	p.wantInColumn(column, number("limit", 70))
	p.Check(p.save(model.ServerScope, number("limit", 80)))
	p.Check(p.save(model.SharedScope, number("limit", 90)))
	p.wantInColumn(column, number("limit", 80))
	p.wantInColumn(foreign, model.Datum{})
	p.Check(p.Attributes.Delete(t.Context(), p.admin, p.pump.EntityID(), model.ServerScope, []string{"limit", "missing"}))
	p.wantInColumn(column, model.Datum{})
	if len(heard) != 3 || heard[1].Scope != model.SharedScope || heard[1].Values[0] != number("limit", 90) || !slices.Equal(heard[2].Deleted, []string{"limit"}) {
		t.Errorf("the subscriber heard %v", heard)
	}
}

func TestColumnsLoadedAmidWritesEndCurrent(t *testing.T) {
	p := newPlant(t, 100)
	for round := range 30 {
		key := strconv.Itoa(round)
		p.Check(p.save(model.ServerScope, number(key, 1)))
		var readers sync.WaitGroup
		for range 3 {
			readers.Go(func() { p.column(p.admin.TenantID, key).Get(p.pump.ID) })
		}
		p.Check(p.save(model.ServerScope, number(key, 2)))
		readers.Wait()
		p.wantInColumn(p.column(p.admin.TenantID, key), number(key, 2))
	}
}

func TestChangesEmitEventsWithoutTheClaimingSecret(t *testing.T) {
	p := newPlant(t, 100)
	p.Check(p.save(model.ServerScope, number("limit", 70), model.Datum{Key: "claimingData", Value: model.JSON(`{"secretKey":"s3cret"}`)}))
	p.Check(p.Attributes.Delete(t.Context(), p.admin, p.pump.EntityID(), model.ServerScope, []string{"limit"}))
	var got []string
	for _, e := range must(event.Pending(t.Context(), p.Stores.DB, 0, 1, 100)) {
		if strings.HasPrefix(e.Type, "ATTRIBUTES") && e.OriginatorID == p.pump.ID {
			got = append(got, e.Type+" "+e.Metadata["scope"]+" "+e.Data)
		}
	}
	want := []string{`ATTRIBUTES_UPDATED SERVER_SCOPE {"claimingData":"***","limit":70}`, `ATTRIBUTES_DELETED SERVER_SCOPE {"attributes":["limit"]}`}
	if !slices.Equal(got, want) {
		t.Errorf("the events are %q, want %q", got, want)
	}
}

func TestAttributesGoWithTheirEntity(t *testing.T) {
	p := newPlant(t, 100)
	p.Check(p.save(model.ServerScope, number("limit", 70)))
	column := p.column(p.admin.TenantID, "limit")
	p.Check(p.Entities.Devices.Delete(t.Context(), p.admin, p.pump.ID))
	p.wantValues(p.pump.ID, model.ServerScope)
	p.wantInColumn(column, model.Datum{})
}

func BenchmarkColumnOf100000(b *testing.B) {
	p := newPlant(b, 100)
	fleet := make([]uuid.UUID, 100_000)
	p.Check(p.Stores.DB.Write(b.Context(), func(tx *db.Tx) error {
		var rows []any
		for i := range fleet {
			fleet[i], _ = model.NewID()
			rows = append(rows, p.admin.TenantID.String(), string(model.ServerScope), "limit", fleet[i].String(), int64(1), int64(model.KindInt), []byte("80"))
		}
		return tx.InsertRows("attribute", []string{"tenant_id", "scope", "key", "entity_id", "ts", "kind", "value"}, rows)
	}))
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			cold := must(attribute.Open(b.Context(), attribute.Sources{DB: p.Stores.DB, Entities: p.Entities}))
			must(cold.Column(b.Context(), p.admin.TenantID, model.ServerScope, "limit"))
		}
	})
	b.Run("get all", func(b *testing.B) {
		column := p.column(p.admin.TenantID, "limit")
		for b.Loop() {
			for _, id := range fleet {
				if _, ok := column.Get(id); !ok {
					b.Fatalf("%s has no value", id)
				}
			}
		}
	})
}
