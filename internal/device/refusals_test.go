package device

import (
	"net/netip"
	"testing"
	"time"
)

func TestRefusalsAreSlowedAndForgiven(t *testing.T) {
	r, now := &refusals{}, time.Now()
	for i := range 100 {
		address := netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 15: byte(i)})
		if got, want := r.count(address, now), min(time.Duration(max(i-9, 0))*250*time.Millisecond, 3*time.Second); got != want {
			t.Fatalf("refusal %d of one network waits %v, want %v", i+1, got, want)
		}
	}
	spared := 0
	for i := range 5 { // one may share the slot
		if r.count(netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}), now) == 0 {
			spared++
		}
	}
	if later := r.count(netip.MustParseAddr("2001:db8::1"), now.Add(80*time.Second)); spared < 3 || later != 0 {
		t.Errorf("%d of 5 other addresses were spared, and a later refusal waits %v", spared, later)
	}
	for range 1000 {
		r.count(netip.Addr{}, now)
	}
	if r.delayed != maxDelayed {
		t.Errorf("%d are delayed at once, want %d", r.delayed, maxDelayed)
	}
}
