package mongoarchive

import (
	"fmt"
	"iter"
	"os"
	"testing"

	"github.com/google/uuid"
	"github.com/shirou/gopsutil/v4/process"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/archive/archivetest"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/internal/servertest"
)

const (
	benchLanes = 4
	benchStep  = 28_000 // nanoseconds between a lane's reports
)

// rounds has each of a lane's devices report in turn.
func rounds(lane uint16, devices, count int) iter.Seq2[report.Raw, error] {
	fleet := make([]report.Raw, devices)
	for i := range fleet {
		id := uuid.New()
		fleet[i] = report.Raw{
			Tenant: uuid.UUID{1}, Sender: id, Device: id, Code: fmt.Sprintf("sensor-%d-%d", lane, i), Topic: "v1/devices/me/telemetry",
			Payload: fmt.Sprintf(`{"temperature":%d.4,"humidity":%d,"pressure":10%d.25}`, i%90, i%97, i%31),
		}
	}
	return func(yield func(report.Raw, error) bool) {
		for i := range count {
			raw := fleet[i%devices]
			if raw.Trace = (report.TraceID{Arrived: archivetest.Start + int64(i)*benchStep, Lane: lane}); !yield(raw, nil) {
				return
			}
		}
	}
}

// Run it with -benchtime 1000000x. It gives the CPU time of both sides for a report.
func BenchmarkAppend(b *testing.B) {
	server := servertest.Start(b, servertest.Mongo)
	for _, devices := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(devices, " devices"), func(b *testing.B) {
			store := open(b, newDatabase(server.URL(server.Address)))
			var status struct{ PID int32 }
			check(b, store.database.RunCommand(b.Context(), bson.M{"serverStatus": 1}).Decode(&status))
			var lanes []iter.Seq2[report.Raw, error]
			for lane := range uint16(benchLanes) {
				lanes = append(lanes, rounds(lane, devices/benchLanes, b.N/benchLanes))
			}
			b.ResetTimer()
			defer reportCPU(b, status.PID, "server-ns/op")()
			defer reportCPU(b, int32(os.Getpid()), "own-ns/op")()
			for lane, reports := range lanes {
				check(b, store.Append(b.Context(), uint16(lane), reports))
			}
			check(b, store.database.Client().Database("admin").RunCommand(b.Context(), bson.M{"fsync": 1}).Err())
		})
	}
}

func reportCPU(b *testing.B, pid int32, unit string) (done func()) {
	seconds := func() float64 {
		times, err := (&process.Process{Pid: pid}).Times()
		check(b, err)
		return times.User + times.System
	}
	before := seconds()
	return func() { b.ReportMetric((seconds()-before)*1e9/float64(b.N), unit) }
}

// BenchmarkFind times the look-up of one trace id among two million.
func BenchmarkFind(b *testing.B) {
	const each = 500_000
	server := servertest.Start(b, servertest.Mongo)
	store := open(b, server.URL(server.Address))
	for lane := range uint16(benchLanes) {
		check(b, store.Append(b.Context(), lane, rounds(lane, 250, each)))
	}
	for i := 0; b.Loop(); i++ {
		arrived := archivetest.Start + int64(i*7919%each)*benchStep
		found, err := archivetest.Collect(store.Scan(b.Context(), archive.Filter{From: arrived, To: arrived + 1, Lanes: []uint16{2}}))
		if len(found) != 1 {
			b.Fatal(found, err)
		}
	}
}

// BenchmarkAbsentDevice times the search of a million reports' rosters.
func BenchmarkAbsentDevice(b *testing.B) {
	server := servertest.Start(b, servertest.Mongo)
	for _, devices := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(devices, " devices"), func(b *testing.B) {
			store := open(b, newDatabase(server.URL(server.Address)))
			for lane := range uint16(benchLanes) {
				check(b, store.Append(b.Context(), lane, rounds(lane, devices/benchLanes, 1_000_000/benchLanes)))
			}
			for b.Loop() {
				_, err := archivetest.Collect(store.Scan(b.Context(), archive.Filter{Code: "absent", Devices: []uuid.UUID{{15: 1}}}))
				check(b, err)
			}
		})
	}
}
