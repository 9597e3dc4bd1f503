package query_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/query"
)

// BenchmarkFind asks 100,000 devices of one type, half of which pass the filter, while values move and devices change.
func BenchmarkFind(b *testing.B) {
	const size, floors = 100_000, 20
	p := newPlant(b)
	devices := p.fleet(size, func(int) string { return "pump" })
	for i, id := range devices {
		p.setLatest(id, "rpm", model.Int(int64(i*31%2000)))
	}
	for floor := range floors {
		datum := model.Datum{Key: "floor", Ts: 1, Value: model.Int(int64(floor * 100))}
		p.setAttribute(model.ServerScope, datum, devices[floor*size/floors:][:size/floors]...)
	}
	ctx, stop := context.WithCancel(b.Context())
	var writer sync.WaitGroup
	writer.Go(func() { p.keepBusy(ctx, devices) })
	defer writer.Wait()
	defer stop()

	for _, key := range numberKeys {
		for _, order := range []query.Key{nameKey, key} {
			q := decode[query.EntityQuery](fmt.Sprintf(`{"entityFilter":{"type":"deviceType","deviceTypes":["pump"]},
				"keyFilters":[{"key":%[1]s,"predicate":{"type":"NUMERIC","operation":"GREATER_OR_EQUAL","value":{"defaultValue":1000}}}],
				"pageLink":{"pageSize":100,"sortOrder":{"key":%[2]s,"direction":"DESC"}},"entityFields":[%[3]s],"latestValues":[%[1]s]}`,
				encode(key), encode(order), encode(nameKey)))
			b.Run(key.Key+" by "+order.Key, func(b *testing.B) { p.measure(b, q, size/2) })
		}
	}
}

// keepBusy writes up to 20,000 latest values and 20 new devices a second.
func (p *plant) keepBusy(ctx context.Context, devices []uuid.UUID) {
	tick := time.NewTicker(50 * time.Millisecond)
	defer tick.Stop()
	for round := 0; ctx.Err() == nil; round++ {
		for _, id := range devices[round*1000%len(devices):][:1000] {
			p.setLatest(id, "flow", model.Int(int64(round)))
		}
		p.device(fmt.Sprint("fan ", round), "fan", uuid.Nil)
		<-tick.C
	}
}

func (p *plant) measure(b *testing.B, q query.EntityQuery, wanted int64) {
	ask := func() time.Duration {
		began := time.Now()
		if page := must(p.Queries.Find(b.Context(), p.admin, q)); page.TotalElements != wanted {
			b.Fatalf("found %d devices, want %d", page.TotalElements, wanted)
		}
		return time.Since(began)
	}
	first := ask()
	var times []time.Duration
	b.ReportAllocs()
	for b.Loop() {
		times = append(times, ask())
	}
	slices.Sort(times)
	b.ReportMetric(first.Seconds()*1000, "first-ms")
	b.ReportMetric(times[len(times)*95/100].Seconds()*1000, "p95-ms")
}
