package entity

import (
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

func TestAnInterruptedDeletionIsResumed(t *testing.T) {
	p, ctx, system := newPlant(t), t.Context(), auth.Internal(uuid.Nil)
	other := p.tenant
	p.tenant = must(p.CreateTenant(ctx, "Second"))
	p.admin = auth.Internal(p.tenant)
	if err := p.DeleteTenant(ctx, system, other); !errors.Is(err, errFirstTenant) {
		t.Fatalf("deleting the first of two tenants gives %v", err)
	}
	kept := must(p.Devices.Save(ctx, auth.Internal(other), Device{Name: "kept"}))
	customer := must(p.Customers.Save(ctx, p.admin, Customer{Title: "Haulier"}))
	must(p.Users.Save(ctx, p.admin, auth.User{Email: "a@example.com", Authority: auth.CustomerUser, CustomerID: customer.ID}))
	must(p.Assets.Save(ctx, p.admin, Asset{Name: "hall", CustomerID: customer.ID}))
	must(p.Dashboards.Save(ctx, p.admin, Dashboard{Title: "overview"}))
	viewed := p.save(Device{Name: "viewed", CustomerID: customer.ID})
	must(p.Views.Save(ctx, p.admin, View{Name: "view", Type: "t", TargetType: auth.TypeDevice, TargetID: viewed.ID}))
	if err := p.Register(ctx, p.numbered("b", 2*purgeSize)); err != nil {
		t.Fatal(err)
	}
	crash, deleted := errors.New("crash"), 0
	p.Observe(func(_ *db.Tx, change Change) error {
		if deleted++; change.New == nil && deleted > purgeSize+10 {
			return crash
		}
		return nil
	})
	if err := p.DeleteTenant(ctx, system, p.tenant); !errors.Is(err, crash) {
		t.Fatalf("DeleteTenant = %v, want the crash", err)
	}

	restarted := must(Open(ctx, p.db, nil))
	if left := len(restarted.Directory.devices); left != purgeSize+2 {
		t.Errorf("%d devices are left, want all but one transaction's", left)
	}
	if _, err := restarted.Devices.Save(ctx, p.admin, Device{Name: "late"}); !errors.Is(err, errTenantClosed) {
		t.Errorf("a closed tenant takes a device: %v", err)
	}
	restarted.ResumeDeletions(ctx)
	if _, err := restarted.Tenants.Get(ctx, system, p.tenant); !errors.Is(err, model.ErrNotFound) {
		t.Errorf("the tenant is still there: %v", err)
	}
	if d := restarted.Directory; len(d.devices) != 1 || d.Device(kept.ID) == nil || len(d.profiles) != 1 || must(countOwned(p.db.Read(ctx), p.tenant, auth.TypeUser)) != 0 {
		t.Errorf("%d devices and %d profiles are left, want only those of the other tenant, and no user", len(d.devices), len(d.profiles))
	}
	if refusals, _ := errors.AsType[Refusals](restarted.Register(ctx, p.numbered("late", 1))); !errors.Is(refusals[p.tenant], errTenantClosed) {
		t.Errorf("a report of the deleted tenant is refused with %v", refusals[p.tenant])
	}
}

// BenchmarkDeleteTenant also reports the longest that another write had to wait.
func BenchmarkDeleteTenant(b *testing.B) {
	var longest time.Duration
	for b.Loop() {
		b.StopTimer()
		p, done := newPlant(b), make(chan error, 1)
		must(0, p.Register(b.Context(), p.numbered("b", 20_000)))
		b.StartTimer()
		go func() { done <- p.DeleteTenant(b.Context(), p.admin, p.tenant) }()
		for len(done) == 0 {
			began := time.Now()
			must(0, p.db.WriteBehind(b.Context(), func(*db.Tx) error { return nil }))
			longest = max(longest, time.Since(began))
		}
		must(0, <-done)
	}
	b.ReportMetric(float64(longest.Milliseconds()), "longest-wait-ms")
}
