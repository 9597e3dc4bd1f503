package bulk_test

import (
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/bulk"
	"github.com/millrace/millrace/internal/platform/platformtest"
)

func openTenant(b *testing.B) (*bulk.Service, auth.Caller) {
	services := platformtest.Open(b, platformtest.Foundation(b))
	tenant, err := services.Entities.CreateTenant(b.Context(), "Quarry")
	if err != nil {
		b.Fatal(err)
	}
	return services.Bulk, auth.Internal(tenant)
}

func importDevices(b *testing.B, service *bulk.Service, caller auth.Caller, first, count int) {
	var file strings.Builder
	file.WriteString("name,type,label,postcode\n")
	for i := range count {
		fmt.Fprintf(&file, "pump-%d,pump,North hall,01067\n", first+i)
	}
	if result, err := service.ImportEntities(b.Context(), caller, auth.TypeDevice, strings.NewReader(file.String()), bulk.Options{}); err != nil || result.Created != count {
		b.Fatal(result, err)
	}
}

func BenchmarkThousandDevices(b *testing.B) {
	service, caller := openTenant(b)
	for first := 0; b.Loop(); first += 1000 {
		importDevices(b, service, caller, first, 1000)
	}
}

func BenchmarkHundredThousandPoints(b *testing.B) {
	service, caller := openTenant(b)
	importDevices(b, service, caller, 0, 10)
	var file strings.Builder
	file.WriteString("device,time,key,value\n")
	for i := range 100_000 {
		fmt.Fprintf(&file, "pump-%d,%s,k%d,%d.25\n", i/10_000, time.Unix(1767225600+int64(i%1000), 0).Format(time.RFC3339), i/1000%10, i%97)
	}
	importHistory := func(b *testing.B) {
		if result, err := service.ImportHistory(b.Context(), caller, strings.NewReader(file.String()), "", bulk.Options{}); err != nil || result.Points != 100_000 {
			b.Fatal(result, err)
		}
	}
	importHistory(b)
	for _, format := range []string{"csv", "jsonl", "parquet"} {
		b.Run("out/"+format, func(b *testing.B) {
			request := bulk.HistoryRequest{Selection: bulk.Selection{EntityType: auth.TypeDevice}, EndTs: math.MaxInt64, Zone: time.UTC, Format: format}
			for b.Loop() {
				export, err := service.ExportHistory(b.Context(), caller, request)
				if err == nil {
					err = export.Write(io.Discard)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	b.Run("in", func(b *testing.B) {
		for b.Loop() {
			importHistory(b)
		}
	})
}
