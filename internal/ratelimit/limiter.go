package ratelimit

import (
	"math"
	"sync"
	"time"
)

// Limiter is a token bucket for each band of a rate. Unlike those of
// golang.org/x/time/rate, they can lend more than they hold and take a loan back.
// It is safe for concurrent use. A nil one allows everything.
type Limiter struct {
	bands []band

	mu sync.Mutex
	// used is by band, as of the time filled. Past the band's count it is a debt.
	used   []float64
	filled time.Time
}

// NewLimiter starts with full buckets. It gives nil if r is no limit.
func (r Rate) NewLimiter() *Limiter {
	if !r.IsSet() {
		return nil
	}
	return &Limiter{bands: r.bands, used: make([]float64, len(r.bands)), filled: time.Now()}
}

// Capacity is the most that the rate allows at once.
func (l *Limiter) Capacity() int {
	capacity := math.MaxInt
	for i := 0; l != nil && i < len(l.bands); i++ {
		capacity = min(capacity, l.bands[i].count)
	}
	return capacity
}

// Allow takes n if it can do so now, and else nothing.
func (l *Limiter) Allow(n int) bool {
	allowed := n <= l.Capacity()
	l.update(func() {
		if allowed = allowed && l.untilRoom(n) == 0; allowed {
			l.use(n)
		}
	})
	return allowed
}

// Delay takes nothing, and tells how long it is until each bucket holds n or is full.
func (l *Limiter) Delay(n int) (wait time.Duration) {
	l.update(func() { wait = l.untilRoom(n) })
	return wait
}

// Borrow takes n whether it is there or not, and tells how long the debt takes to pay off.
func (l *Limiter) Borrow(n int) (wait time.Duration) {
	l.update(func() {
		l.use(n)
		wait = l.untilRoom(0)
	})
	return wait
}

// Return undoes a Borrow.
func (l *Limiter) Return(n int) { l.update(func() { l.use(-n) }) }

// Full tells whether the limiter is as good as new.
func (l *Limiter) Full() bool { return l.Delay(math.MaxInt) == 0 }

// update refills the buckets and runs change on them.
func (l *Limiter) update(change func()) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for i, b := range l.bands {
		l.used[i] = max(l.used[i]-now.Sub(l.filled).Seconds()*b.perSecond(), 0)
	}
	l.filled = now
	change()
}

func (l *Limiter) use(n int) {
	for i := range l.used {
		l.used[i] = max(l.used[i]+float64(n), 0)
	}
}

func (l *Limiter) untilRoom(n int) time.Duration {
	// The longest wait that is told, so that it fits a Duration.
	const century = 100 * 365 * 24 * 3600
	var seconds float64
	for i, b := range l.bands {
		seconds = max(seconds, (l.used[i]-float64(b.count-min(n, b.count)))/b.perSecond())
	}
	return time.Duration(math.Ceil(min(seconds, century) * float64(time.Second)))
}

func (b band) perSecond() float64 { return float64(b.count) / float64(b.seconds) }
