package ingress

import (
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/ratelimit"
)

// scope says whose traffic a limit is on.
type scope uint8

const (
	ofTenant scope = iota
	ofDevice
	behindGateway
	ofGateway
)

// measure says what a limit counts.
type measure uint8

const (
	messages measure = iota
	reports
	points
	measures
)

// limit is one of a tenant profile's twelve transport limits.
type limit struct {
	scope   scope
	measure measure
}

// String gives the limit's name in the tenant profile.
func (l limit) String() string {
	return "transport" + [...]string{"Tenant", "Device", "Gateway", "GatewayDevice"}[l.scope] +
		[...]string{"Msg", "TelemetryMsg", "TelemetryDataPoints"}[l.measure] + "RateLimit"
}

// ratesOf gives a scope's rates by measure.
func ratesOf(l *entity.TenantLimits, of scope) [measures]*ratelimit.Rate {
	switch of {
	case ofTenant:
		return [...]*ratelimit.Rate{&l.TransportTenantMsg, &l.TransportTenantTelemetryMsg, &l.TransportTenantTelemetryDataPoints}
	case ofDevice:
		return [...]*ratelimit.Rate{&l.TransportDeviceMsg, &l.TransportDeviceTelemetryMsg, &l.TransportDeviceTelemetryDataPoints}
	case behindGateway:
		return [...]*ratelimit.Rate{&l.TransportGatewayMsg, &l.TransportGatewayTelemetryMsg, &l.TransportGatewayTelemetryDataPoints}
	default:
		return [...]*ratelimit.Rate{&l.TransportGatewayDeviceMsg, &l.TransportGatewayDeviceTelemetryMsg, &l.TransportGatewayDeviceTelemetryDataPoints}
	}
}

// fewLimiters is how many are kept without looking for idle ones.
const fewLimiters = 1024

// throttle holds the limiters of those who have lately sent under a limit.
type throttle struct {
	mu       sync.Mutex
	limiters map[account]issued
	sweepAt  int

	limited *prometheus.CounterVec
	logged  rate.Sometimes
}

// account is a limit of one tenant or device.
type account struct {
	limit
	owner uuid.UUID
}

type issued struct {
	*ratelimit.Limiter
	under *entity.TenantLimits
}

func newThrottle() *throttle {
	return &throttle{
		limiters: map[account]issued{}, sweepAt: fewLimiters, logged: rate.Sometimes{First: 1, Interval: 10 * time.Second},
		limited: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "millrace_rate_limited_total", Help: "Messages of devices that a transport rate limit has slowed or refused.",
		}, []string{"limit", "outcome"}),
	}
}

// Collector gives the counter of messages that rate limits have slowed or refused.
func (in *Ingress) Collector() prometheus.Collector { return in.throttle.limited }

// limiter gives that of an account, and starts it anew when the tenant's limits have changed.
func (t *throttle) limiter(of account, under *entity.TenantLimits) *ratelimit.Limiter {
	t.mu.Lock()
	defer t.mu.Unlock()
	if held := t.limiters[of]; held.under == under {
		return held.Limiter
	}
	if len(t.limiters) >= t.sweepAt {
		maps.DeleteFunc(t.limiters, func(_ account, held issued) bool { return held.Full() })
		t.sweepAt = max(2*len(t.limiters), fewLimiters)
	}
	fresh := ratesOf(under, of.scope)[of.measure].NewLimiter()
	t.limiters[of] = issued{fresh, under}
	return fresh
}

// payNow takes all the dues or none, and then names the one that takes longest to afford.
// A due above its limiter's capacity needs a full bucket, and leaves a debt.
func (t *throttle) payNow(dues []due) (short limit, wait time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range dues {
		if delay := d.limiter.Delay(d.amount); delay > wait {
			short, wait = d.limit, delay
		}
	}
	if wait == 0 {
		for _, d := range dues {
			d.limiter.Borrow(d.amount)
		}
	}
	return short, wait
}

// tell makes known to the operator that a message was slowed or refused.
func (t *throttle) tell(device *model.Device, by limit, outcome string) {
	t.limited.WithLabelValues(by.String(), outcome).Inc()
	t.logged.Do(func() {
		slog.Warn("a device is over a rate limit", "device", device.Name, "tenant", device.TenantID, "limit", by.String(), "outcome", outcome)
	})
}
