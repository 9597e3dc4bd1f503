package parquetarchive

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/archive/archivetest"
	"github.com/millrace/millrace/internal/report"
)

const arrivalStep = 10_007 // nanoseconds

// fleet gives a lane's worth of three-value reports from 100 devices.
func fleet(lane uint16, count int) iter.Seq2[report.Raw, error] {
	random, tenant := rand.New(rand.NewPCG(1, 2)), uuid.New()
	samples := make([]report.Raw, 10_000)
	for i := range samples {
		number := random.IntN(100)
		device := uuid.NewMD5(tenant, []byte{byte(number)})
		samples[i] = report.Raw{
			Tenant: tenant, Sender: device, Device: device, Code: fmt.Sprint("sensor-", number), Topic: "v1/devices/me/telemetry",
			Payload: fmt.Sprintf(`{"temperature":%.1f,"humidity":%d,"seq":%d}`, 20+random.Float64()*9, 30+random.IntN(30), i),
		}
	}
	return func(yield func(report.Raw, error) bool) {
		for i := range count {
			raw := samples[i%len(samples)]
			raw.Trace = report.TraceID{Arrived: archivetest.Start + int64(i)*arrivalStep + int64(lane), Lane: lane}
			if !yield(raw, nil) {
				return
			}
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	store, reports := mustOpen(b, b.TempDir()), fleet(0, b.N)
	b.ReportAllocs()
	b.ResetTimer()
	must(b, store.Append(b.Context(), 0, reports))
}

func BenchmarkScan(b *testing.B) {
	const lanes, perLane = 8, 300_000
	store := mustOpen(b, b.TempDir())
	for lane := range uint16(lanes) {
		must(b, store.Append(b.Context(), lane, fleet(lane, perLane)))
	}
	count := func(b *testing.B, filter archive.Filter) (reports int) {
		for _, err := range store.Scan(b.Context(), filter) {
			if err != nil {
				b.Fatal(err)
			}
			reports++
		}
		return reports
	}
	b.Run("one trace id of 2.4 million", func(b *testing.B) {
		for i := int64(0); b.Loop(); i += 7919 {
			arrived := archivetest.Start + i%perLane*arrivalStep
			if got := count(b, archive.Filter{From: arrived, To: arrived + 1}); got != 1 {
				b.Fatalf("found %d reports", got)
			}
		}
	})
	b.Run("all 2.4 million", func(b *testing.B) {
		for b.Loop() {
			count(b, archive.Filter{})
		}
	})
}
