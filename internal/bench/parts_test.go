package bench

import (
	"math"
	"testing"
	"time"
)

func TestHistogramIsWithinOnePercent(t *testing.T) {
	var h histogram
	if empty := h.summary(); empty != (Latency{}) {
		t.Errorf("summary of nothing = %+v", empty)
	}
	for ms := range time.Duration(1000) {
		h.record((ms + 1) * time.Millisecond)
	}
	got := h.summary()
	for want, ms := range map[float64]float64{500: got.P50Ms, 990: got.P99Ms, 1000: got.MaxMs} {
		if ms < want || ms > want*1.01 {
			t.Errorf("got %v ms; want %v", ms, want)
		}
	}
	h.record(math.MaxInt64)
}

func TestReportCostsNoAllocation(t *testing.T) {
	options := Options{Devices: 3, InFlight: 1, Gateway: true}
	p := newPublisher(&load{Options: options, fleet: newFleet(options), publishers: make([]*publisher, 1)}, nil, 0)
	puback := []byte{0, 1}
	allocations := testing.AllocsPerRun(1000, func() {
		p.out = p.out[:0]
		p.appendReport(1767225600_000000, 0)
		if err := p.acknowledge(puback, time.Millisecond); err != nil {
			t.Fatal(err)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations a report", allocations)
	}
	if p.acknowledge(puback, 0) == nil {
		t.Error("a second PUBACK for one report was counted")
	}
}

func FuzzPackets(f *testing.F) {
	f.Add([]byte{packetPuback, 2, 0, 1, packetPublishQoS0, 4, 0, 1, 't', 'x'})
	f.Add([]byte{packetPublishQoS0, 0xff, 0xff, 0xff, 0xff, 0x01})
	f.Fuzz(func(t *testing.T, stream []byte) {
		s := session{unread: stream}
		for arrived, ok := s.next(); ok; arrived, ok = s.next() {
			arrived.payload()
		}
		if len(stream) > readBufferBytes {
			return
		}
		framed := appendPacket(nil, packet{packetPublishQoS0, stream})
		if _, ok := (&session{unread: framed[:len(framed)-1]}).next(); ok {
			t.Error("took a packet before its last byte")
		}
		if whole, _ := (&session{unread: framed}).next(); string(whole.body) != string(stream) {
			t.Errorf("body %q; want %q", whole.body, stream)
		}
	})
}
