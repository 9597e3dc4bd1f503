package ingress

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/ratelimit"
	"github.com/millrace/millrace/internal/report"
)

// site is one tenant with a journal that only counts, so that its tests can run on a fake clock.
type site struct {
	journal.Journal
	*Ingress
	devices   map[uuid.UUID]*model.Device
	rates     atomic.Pointer[entity.TenantLimits]
	journaled atomic.Int64
}

func newSite(limits entity.TenantLimits) *site {
	s := &site{devices: map[uuid.UUID]*model.Device{}}
	s.rates.Store(&limits)
	s.Ingress = New(s, s, NewPacer(), model.DefaultLimits)
	s.TenantLimits = func(uuid.UUID) *entity.TenantLimits { return s.rates.Load() }
	return s
}

func (s *site) Device(id uuid.UUID) *model.Device                   { return s.devices[id] }
func (*site) DeviceByCode(uuid.UUID, string) (*model.Device, error) { return nil, nil }
func (*site) Profile(uuid.UUID) *model.Profile                      { return nil }
func (*site) ProfileByTopic(uuid.UUID, string) *model.Profile       { return nil }
func (*site) Lanes() int                                            { return 1 }

func (s *site) Append(*report.Raw) (*journal.Commit, error) {
	s.journaled.Add(1)
	return nil, nil
}

func (s *site) add(gateway bool) *Sender {
	id := uuid.New()
	s.devices[id] = &model.Device{ID: id, Name: id.String(), Gateway: gateway}
	return s.Sender(id)
}

func per(text string) ratelimit.Rate {
	rate, _ := ratelimit.Parse(text)
	return rate
}

func withPoints(count int) string { return "[" + strings.Repeat(`{"v":1},`, count-1) + `{"v":1}]` }

func submit(ctx context.Context, s *Sender, points int) error {
	_, err := s.Submit(ctx, payload.TopicTelemetry, withPoints(points))
	return err
}

func takes(t *testing.T, want time.Duration, work func() error) {
	t.Helper()
	began := time.Now()
	if err := work(); err != nil || (time.Since(began)-want).Abs() > time.Millisecond {
		t.Fatalf("took %v with the error %v; want %v", time.Since(began), err, want)
	}
}

func refusedBy(t *testing.T, err error, limit string, retryAfter time.Duration) {
	t.Helper()
	if got, _ := errors.AsType[*LimitError](err); got == nil || *got != (LimitError{retryAfter, limit}) {
		t.Fatalf("the error is %v; want %s for %v", err, limit, retryAfter)
	}
}

func TestADevicesConnectionsShareItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(entity.TenantLimits{TransportDeviceTelemetryMsg: per("10:1")})
		pump, fan := s.add(false), s.add(false)
		takes(t, 3*time.Second, func() error {
			var connections sync.WaitGroup
			for range 40 {
				connections.Go(func() { _ = submit(t.Context(), s.Sender(pump.device), 1) })
			}
			connections.Wait()
			return nil
		})
		takes(t, 0, func() error { return errors.Join(submit(t.Context(), fan, 1), pump.Charge(t.Context())) })
		if got := s.journaled.Load(); got != 41 {
			t.Errorf("%d reports are journaled, want 41", got)
		}
	})
}

func TestALargeMessageWaitsInProportionAndLetsOthersBetween(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(entity.TenantLimits{TransportTenantTelemetryDataPoints: per("100:1")})
		large, small, done := s.add(false), s.add(false), make(chan error)
		go func() { done <- submit(t.Context(), large, 1000) }()
		synctest.Wait()
		takes(t, 1100*time.Millisecond, func() error { return submit(t.Context(), small, 10) })
		takes(t, 8*time.Second, func() error { return <-done })
	})
}

func TestAnImpatientSenderPaysAllOrNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(entity.TenantLimits{TransportDeviceTelemetryMsg: per("2:3600"), TransportTenantTelemetryDataPoints: per("8:1")})
		pump := s.add(false).Impatient()
		takes(t, 0, func() error { return submit(t.Context(), pump, 24) })
		for range 3 {
			refusedBy(t, submit(t.Context(), pump, 4), "transportTenantTelemetryDataPointsRateLimit", 2500*time.Millisecond)
		}
		time.Sleep(2500 * time.Millisecond)
		takes(t, 0, func() error { return submit(t.Context(), pump, 4) })
		if got := s.journaled.Load(); got != 2 {
			t.Errorf("%d reports are journaled, want 2", got)
		}
	})
}

func TestAGatewayHasItsOwnLimitsAndThoseOfItsDevices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(entity.TenantLimits{
			TransportGatewayTelemetryDataPoints: per("4:1"), TransportGatewayMsg: per("1:2"),
			TransportGatewayDeviceTelemetryMsg: per("1:4"), TransportGatewayDeviceMsg: per("1:8"), TransportDeviceMsg: per("1:16"),
		})
		gateway, pump, ctx := s.add(true).Impatient(), s.add(false).Impatient(), t.Context()
		relay := func() error {
			_, err := gateway.Submit(ctx, "v1/gateway/attributes", `{"A":{"a":1,"b":2},"B":{"a":1,"b":2,"c":null}}`)
			return err
		}
		for limit, use := range map[LimitError]func() error{
			{time.Second, "transportGatewayTelemetryDataPointsRateLimit"}:    relay,
			{2 * time.Second, "transportGatewayMsgRateLimit"}:                func() error { return gateway.ChargeRelayed(ctx) },
			{4 * time.Second, "transportGatewayDeviceTelemetryMsgRateLimit"}: func() error { return submit(ctx, gateway, 9) },
			{8 * time.Second, "transportGatewayDeviceMsgRateLimit"}:          func() error { return gateway.Charge(ctx) },
			{16 * time.Second, "transportDeviceMsgRateLimit"}:                func() error { return pump.ChargeRelayed(ctx) },
		} {
			takes(t, 0, use)
			refusedBy(t, use(), limit.Limit, limit.RetryAfter)
		}
	})
}

func TestAWaitEndsWithItsConnectionOrItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(entity.TenantLimits{TransportDeviceMsg: per("1:64")})
		pump := s.add(false)
		takes(t, 0, func() error { return pump.Charge(t.Context()) })
		closed, cancel := context.WithCancel(t.Context())
		if cancel(); !errors.Is(pump.Charge(closed), context.Canceled) {
			t.Fatal("the wait outlasts its context")
		}
		refusedBy(t, pump.Impatient().Charge(t.Context()), "transportDeviceMsgRateLimit", 64*time.Second)

		time.AfterFunc(2500*time.Millisecond, func() { s.rates.Store(&entity.TenantLimits{}) })
		takes(t, 3*time.Second, func() error { return pump.Charge(t.Context()) })
	})
}

func TestOnlyIdleLimitersAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(entity.TenantLimits{TransportDeviceMsg: per("1:1"), TransportDeviceTelemetryMsg: per("1:4096")})
		busy := s.add(false).Impatient()
		takes(t, 0, func() error { return submit(t.Context(), busy, 1) })
		for range 3 * fewLimiters {
			takes(t, 0, func() error { return s.add(false).Charge(t.Context()) })
			time.Sleep(time.Second)
		}
		if held := len(s.throttle.limiters); held > fewLimiters {
			t.Errorf("%d limiters are held", held)
		}
		refusedBy(t, submit(t.Context(), busy, 1), "transportDeviceTelemetryMsgRateLimit", 1024*time.Second)
	})
}

func TestSubmitDoesNotAllocate(t *testing.T) {
	for _, limits := range []entity.TenantLimits{{}, {TransportDeviceTelemetryMsg: per("1000000:1")}} {
		pump, message := newSite(limits).add(false), withPoints(3)
		allocations := testing.AllocsPerRun(100, func() { _, _ = pump.Submit(t.Context(), payload.TopicTelemetry, message) })
		if allocations > 0 {
			t.Errorf("with the limit %q a report costs %v allocations", limits.TransportDeviceTelemetryMsg, allocations)
		}
	}
}

func TestOnNamedHearsOfAGatewaysOtherDevices(t *testing.T) {
	s := newSite(entity.TenantLimits{})
	for gateway, want := range map[bool]string{true: "[A B]", false: "[]"} {
		sender, heard := s.add(gateway), []string{}
		sender.OnNamed(func(_ uuid.UUID, name string) { heard = append(heard, name) })
		_, err := sender.Submit(t.Context(), "v1/gateway/telemetry", fmt.Sprintf(`{"A":[],%q:[],"B":[]," ":[]}`, sender.device))
		if err != nil || fmt.Sprint(heard) != want {
			t.Errorf("heard of %v, with the error %v; want %s", heard, err, want)
		}
	}
}
