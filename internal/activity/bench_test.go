package activity

import (
	"testing"
	"time"

	"github.com/google/uuid"
)

// crowd is a site with devices that exist only in memory.
func crowd(b *testing.B, count int) (*site, []uuid.UUID) {
	s, devices := newSite(b), make([]uuid.UUID, count)
	for i := range devices {
		devices[i] = uuid.New()
		s.fleet.add(record{id: devices[i], tenant: s.tenants.of(s.admin.TenantID), created: s.now()})
	}
	s.ok(s.prepare(b.Context()))
	return s, devices
}

func BenchmarkSeen(b *testing.B) {
	s, devices := crowd(b, 1024)
	for i := 0; b.Loop(); i++ {
		s.Seen(devices[i%1024], int64(i))
	}
}

func BenchmarkQuietTickOf100000(b *testing.B) {
	s, _ := crowd(b, 100_000)
	for b.Loop() {
		s.ok(s.tick(b.Context()))
	}
}

// BenchmarkTransaction measures the longest two that the lanes may have to wait for.
func BenchmarkTransaction(b *testing.B) {
	s := newSite(b)
	devices := s.register(40 * changesAtOnce)
	s.ok(s.prepare(b.Context()))
	b.Run("changes", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			batch := devices[i%40*changesAtOnce:][:changesAtOnce]
			for _, device := range batch {
				s.Disconnected(device)
				s.Connected(device)
			}
			s.ok(s.write(b.Context(), batch))
		}
	})
	b.Run("times", func(b *testing.B) {
		for b.Loop() {
			s.time = s.time.Add(time.Second)
			s.hear(devices[:timesAtOnce]...)
			s.ok(s.write(b.Context(), devices[:timesAtOnce]))
		}
	})
}
