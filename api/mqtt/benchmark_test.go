package mqtt

import (
	"fmt"
	"io"
	"net"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/journal/pebblejournal"
)

// BenchmarkPublish measures from publish to PUBACK over loopback and the real
// journal. The clients run in the same process, and their cost is included.
func BenchmarkPublish(b *testing.B) {
	for _, load := range []struct{ connections, inFlight int }{{1000, 16}, {1000, 1}, {1, 256}} {
		b.Run(fmt.Sprintf("%dx%d", load.connections, load.inFlight), func(b *testing.B) {
			f := overRealJournal(b)
			var sockets []net.Conn
			for range load.connections {
				socket := f.login(v311, "pump").socket
				_ = socket.SetDeadline(time.Now().Add(5 * time.Minute))
				sockets = append(sockets, socket)
			}
			b.ReportAllocs()
			b.ResetTimer()
			var clients sync.WaitGroup
			for i, socket := range sockets {
				clients.Go(func() {
					if err := keepInFlight(socket, (b.N+i)/len(sockets), load.inFlight); err != nil {
						b.Error(err)
					}
				})
			}
			clients.Wait()
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "reports/s")
		})
	}
}

func overRealJournal(b *testing.B) *fixture {
	j, err := pebblejournal.Open(b.TempDir(), pebblejournal.Options{})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = j.Close() })
	// Lanes that are never behind leave intake unpaced.
	pacer := ingress.NewPacer()
	pacer.Progress(1, 0, -1<<40)
	return newPlant(b).listen(b, j, pacer)
}

func keepInFlight(socket net.Conn, count, inFlight int) error {
	const ackBytes = 4
	packet := publishPacket(v311, 1, 1, telemetry, `{"temperature":41.5,"humidity":63,"rpm":1450}`)
	window, acks := slices.Repeat(packet, inFlight), make([]byte, ackBytes*inFlight)
	for sent, received := 0, 0; received < count*ackBytes; {
		if room := min(count, received/ackBytes+inFlight) - sent; room > 0 {
			if _, err := socket.Write(window[:room*len(packet)]); err != nil {
				return err
			}
			sent += room
		}
		n, err := io.ReadAtLeast(socket, acks, 1)
		if err != nil {
			return err
		}
		received += n
	}
	return nil
}

// BenchmarkIdleConnections reports the heap and stack of a subscribed connection that has sent a report.
func BenchmarkIdleConnections(b *testing.B) {
	const count = 1000
	f := overRealJournal(b)
	for b.Loop() {
		var clients []*client
		before := memoryInUse()
		for range count {
			c := f.login(v5, "pump")
			for _, filter := range []string{topicAttributes, topicAttributesResponse, topicRPCRequest, topicRPCResponse} {
				c.subscribe(1, filter)
			}
			c.publish(1, 1, telemetry, "{}")
			c.expect(puback(1))
			c.in = nil
			clients = append(clients, c)
		}
		after := memoryInUse()
		b.ReportMetric(float64(int64(after.HeapAlloc-before.HeapAlloc))/count, "heap-B/conn")
		b.ReportMetric(float64(int64(after.StackInuse-before.StackInuse))/count, "stack-B/conn")
		for _, c := range clients {
			_ = c.socket.Close()
		}
		f.awaitConnections(0)
	}
}

func memoryInUse() (stats runtime.MemStats) {
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}
