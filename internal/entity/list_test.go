package entity

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// fill adds devices behind the service's back, which takes seconds where saving them would take minutes.
func (p plant) fill(count int) (seed Device) {
	seed = p.save(Device{Name: "seed"})
	customer := must(p.Customers.Save(p.t.Context(), p.admin, Customer{Title: "Haulier"}))
	var rows []any
	for i := range int64(count) {
		id, owner, scattered := must(uuid.NewV7()), uuid.Nil, i*7919%int64(count)
		if i%2 == 0 {
			owner = customer.ID
		}
		d := Device{Name: fmt.Sprintf("Pump station %06d", scattered), Label: new(fmt.Sprintf("Halle Süd, bay %d", scattered%977))}
		rows = append(rows, id.String(), i, p.tenant.String(), int64(1), owner.String(), seed.ProfileID.String(), d.Name, model.FoldCode(d.Name), seed.Type,
			*d.Label, d.searchText(), uuid.Nil.String(), uuid.Nil.String(), string(seed.DeviceData), i, i%10 != 0)
	}
	columns := strings.Fields(`id created_time tenant_id version customer_id device_profile_id name folded_name type
		label search_text firmware_id software_id device_data lane_key active`)
	must(0, p.db.Write(p.t.Context(), func(tx *db.Tx) error { return tx.InsertRows("device", columns, rows) }))
	return seed
}

// BenchmarkDevicePage reads pages of deviceInfos from 100,000 devices.
func BenchmarkDevicePage(b *testing.B) {
	p := newPlant(b)
	seed := p.fill(100_000)
	firstAndLast := func(name string, link db.PageLink, filters ...Filter) {
		link.PageSize = 100
		last := max(0, int(must(p.Devices.List(b.Context(), p.admin, link, filters...)).TotalPages)-1)
		for _, link.Page = range slices.Compact([]int{0, last}) {
			b.Run(fmt.Sprintf("%s/search=%s/page=%d", name, link.TextSearch, link.Page), func(b *testing.B) {
				for b.Loop() {
					page := must(p.Devices.List(b.Context(), p.admin, link, filters...))
					must(p.Devices.Owners(b.Context(), page.Data...))
				}
			})
		}
	}
	for _, property := range append(slices.Sorted(maps.Keys(p.Devices.listing.Sort)), "") {
		for _, text := range []string{"", "BAY", "n 04217", "SÜD"} {
			firstAndLast("sort="+property, db.PageLink{SortProperty: property, SortOrder: "DESC", TextSearch: text})
		}
	}
	for name, filter := range map[string]Filter{"type": OfType(seed.Type), "profile": OfDeviceProfile(seed.ProfileID), "active": OfActivity(true)} {
		for _, text := range []string{"", "BAY"} {
			firstAndLast("filter="+name, db.PageLink{SortProperty: "createdTime", SortOrder: "DESC", TextSearch: text}, filter)
		}
	}
}

func TestTextSearchIsASubstringInAnyCase(t *testing.T) {
	p := newPlant(t)
	random, letters := rand.New(rand.NewPCG(3, 4)), []rune(`aAöÖжЖ泵%_\*?[]^.(`)
	text := func(length int) string {
		picked := make([]rune, length)
		for i := range picked {
			picked[i] = letters[random.IntN(len(letters))]
		}
		return string(picked)
	}
	var names []string
	for range 30 {
		names = append(names, p.save(Device{Name: text(20)}).Name)
		must(p.Assets.Save(t.Context(), p.admin, Asset{Name: names[len(names)-1], Type: "-"}))
	}
	for range 200 {
		sought := text(1 + random.IntN(3))
		want := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(strings.ToLower(name), strings.ToLower(sought)) })
		link := db.PageLink{PageSize: 99, TextSearch: sought}
		devices, assets := must(p.Devices.List(t.Context(), p.admin, link)).Data, must(p.Assets.List(t.Context(), p.admin, link)).Data
		if len(devices) != len(want) || len(assets) != len(want) {
			t.Errorf("%q finds %d devices and %d assets, want %d", sought, len(devices), len(assets), len(want))
		}
	}
}
