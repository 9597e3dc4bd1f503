package runtime

import (
	"maps"
	"time"

	"github.com/google/uuid"
	"golang.org/x/time/rate"
)

const sweepEvery = time.Minute

// Limiter lets each device pass once per interval. It goes by arrival times,
// so a backlog is judged as it was sent. It serves one goroutine; the zero
// value is ready.
type Limiter struct {
	devices   map[uuid.UUID]*deviceLimit
	lastSweep time.Time
}

type deviceLimit struct {
	*rate.Limiter
	interval time.Duration
	// open is when the running interval ends.
	open time.Time
}

// Wait is zero for a report that may pass, and else how long the device's interval still runs.
func (l *Limiter) Wait(device uuid.UUID, interval time.Duration, arrived int64) time.Duration {
	if interval <= 0 {
		return 0
	}
	now := time.Unix(0, arrived)
	limit := l.devices[device]
	if limit == nil || limit.interval != interval {
		l.sweep(now)
		limit = &deviceLimit{Limiter: rate.NewLimiter(rate.Every(interval), 1), interval: interval}
		l.devices[device] = limit
	}
	if now.Before(limit.open) || !limit.AllowN(now, 1) {
		return max(limit.open.Sub(now), time.Nanosecond)
	}
	limit.open = now.Add(interval)
	return 0
}

// sweep forgets idle devices.
func (l *Limiter) sweep(now time.Time) {
	if l.devices == nil {
		l.devices = map[uuid.UUID]*deviceLimit{}
	}
	if now.Sub(l.lastSweep) >= sweepEvery {
		l.lastSweep = now
		maps.DeleteFunc(l.devices, func(_ uuid.UUID, limit *deviceLimit) bool { return limit.open.Before(now) })
	}
}
