package entity

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
)

func (p plant) numbered(prefix string, count int) (registrations []Registration) {
	for i := range count {
		registrations = append(registrations, Registration{TenantID: p.tenant, Name: fmt.Sprint(prefix, i), Profile: "belt"})
	}
	return registrations
}

func TestRegisterAddsOnlyWhatNoCodeFinds(t *testing.T) {
	p, customer := newPlant(t), uuid.New()
	err := p.db.Write(t.Context(), func(tx *db.Tx) error {
		return tx.Exec("INSERT INTO customer (id, created_time, tenant_id, version, title) VALUES (?, 1, ?, 1, 'c')", customer, p.tenant).Error
	})
	gateway := p.save(Device{Name: "Hub", CustomerID: customer, AdditionalInfo: []byte(`{"gateway":true,"aliases":["h1"]}`)})
	if err == nil {
		err = p.Register(t.Context(), []Registration{
			{p.tenant, "FO-1", "fibre", gateway.ID}, {p.tenant, "fo-1", "fibre", gateway.ID}, {p.tenant, "Fo-1", "unused", uuid.Nil},
			{p.tenant, " HUB", "unused", uuid.Nil}, {p.tenant, "H1", "", uuid.Nil}, {p.tenant, "plain", "", uuid.Nil},
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, d := range must(p.Devices.List(t.Context(), p.admin, db.PageLink{PageSize: 9})).Data[1:] {
		token := must(p.Credentials(t.Context(), p.admin, d.ID)).CredentialsID
		got = append(got, fmt.Sprintf("%s %s %t %s", p.Directory.DeviceByToken(token).Name, d.Type, d.CustomerID == customer, d.AdditionalInfo))
	}
	want := `FO-1 fibre true {"lastConnectedGateway":"` + gateway.ID.String() + `"}|plain default false `
	if strings.Join(got, "|") != want || p.Directory.ProfileByName(p.tenant, "unused") != nil {
		t.Errorf("registered %q, want %q and no unused profile", got, want)
	}
}

func TestConcurrentRegistrationsCreateEachDeviceOnce(t *testing.T) {
	p := newPlant(t)
	const count = batchSize + 20
	var lanes sync.WaitGroup
	for _, prefix := range []string{"b", "B", "b", "B"} {
		lanes.Go(func() {
			if err := p.Register(t.Context(), p.numbered(prefix, count)); err != nil {
				t.Error(err)
			}
		})
	}
	lanes.Wait()
	if loaded := must(Open(t.Context(), p.db, nil)).Directory; len(loaded.logins) != count || len(p.Directory.devices) != count {
		t.Errorf("%d devices stored and %d listed, want %d", len(loaded.logins), len(p.Directory.devices), count)
	}
}

func TestCheckName(t *testing.T) {
	for name, want := range map[string]string{
		"冷却塔 #2 (t < 5)": "<nil>", strings.Repeat("ä", 255): "<nil>", strings.Repeat("a", 256): "is longer than 255 characters",
		" \t": "is blank", "a\nb": "holds a control character", "a\xff": "is not valid UTF-8", "<IMG src=x>": "holds markup",
	} {
		if got := fmt.Sprint(CheckName(name)); got != want {
			t.Errorf("CheckName(%.20q) = %s, want %s", name, got, want)
		}
	}
}

func BenchmarkRegisterThousand(b *testing.B) {
	p := newPlant(b)
	for b.Loop() {
		if err := p.Register(b.Context(), p.numbered(uuid.NewString(), 1000)); err != nil {
			b.Fatal(err)
		}
	}
}
