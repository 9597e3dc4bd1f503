package logbook

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"
)

func TestFailuresAreThrottled(t *testing.T) {
	var fs failures
	quarry, brewery, pump, now := uuid.New(), uuid.New(), uuid.New(), time.Now()
	expect := func(what string, want int) {
		t.Helper()
		if got := len(fs.take()); got != want {
			t.Errorf("%s: %d events, want %d", what, got, want)
		}
	}
	for i := range 50 {
		fs.add(failure{tenant: quarry, device: pump, reason: fmt.Sprint("bad_payload: at byte ", i)}, now)
		fs.add(failure{tenant: quarry, device: pump, reason: "device_not_configured"}, now)
	}
	expect("two causes on one device", 2)
	for range 1000 {
		fs.add(failure{tenant: quarry, device: uuid.New(), reason: "bad_time"}, now)
	}
	expect("a fleet", maxFailuresOfTenant-2)
	fs.add(failure{tenant: brewery, device: uuid.New(), reason: "bad_time"}, now)
	expect("another tenant", 1)
	fs.add(failure{tenant: quarry, device: pump, reason: "device_not_configured"}, now.Add(failureWindow))
	expect("the next window", 1)
}

func TestAnEventNamesNoOtherDevice(t *testing.T) {
	var fs failures
	fs.add(failure{reason: `ambiguous_device_code: "PUMP" matches "Pump" and "pump"`}, time.Now())
	if got := fs.take()[0].reason; got != "ambiguous_device_code" {
		t.Errorf("the reason is %s", got)
	}
}
