// Package ratelimit enforces rates in ThingsBoard's syntax: "100:1,2000:60" is
// at most 100 in a second and 2,000 in a minute.
package ratelimit

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const maxBands = 8

// Never is the wait for more than a rate allows at once.
const Never = rate.InfDuration

// Rate is a set of limits that must all hold. The zero Rate is no limit.
type Rate struct{ bands []band }

// band is a bucket that holds count and takes seconds to fill.
type band struct{ count, seconds int }

// Parse reads count:seconds pairs, separated by commas. "" and "0" are no limit.
func Parse(text string) (Rate, error) {
	if text = strings.TrimSpace(text); text == "" || text == "0" {
		return Rate{}, nil
	}
	var r Rate
	for pair := range strings.SplitSeq(text, ",") {
		count, seconds, _ := strings.Cut(pair, ":")
		b := band{positive(count), positive(seconds)}
		if b.count == 0 || b.seconds == 0 || len(r.bands) == maxBands {
			return Rate{}, fmt.Errorf(`%.60q is not a rate like "100:1,2000:60": up to %d pairs of count:seconds, each a whole number from 1 to 2147483647`, text, maxBands)
		}
		r.bands = append(r.bands, b)
	}
	return r, nil
}

// positive gives 0 for any other text.
func positive(text string) int {
	number, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return 0
	}
	return int(number)
}

// String gives the text that Parse reads.
func (r Rate) String() string {
	pairs := make([]string, len(r.bands))
	for i, b := range r.bands {
		pairs[i] = fmt.Sprintf("%d:%d", b.count, b.seconds)
	}
	return strings.Join(pairs, ",")
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rate) UnmarshalText(text []byte) (err error) {
	*r, err = Parse(string(text))
	return err
}

// Limiter is safe for concurrent use. A nil one allows everything.
type Limiter struct {
	mu      sync.Mutex
	buckets []*rate.Limiter
}

// NewLimiter starts with full buckets. It gives nil if r is no limit.
func (r Rate) NewLimiter() *Limiter {
	if len(r.bands) == 0 {
		return nil
	}
	l := &Limiter{}
	for _, b := range r.bands {
		l.buckets = append(l.buckets, rate.NewLimiter(rate.Limit(b.count)/rate.Limit(b.seconds), b.count))
	}
	return l
}

// Allow takes n if it can do so now.
func (l *Limiter) Allow(n int) bool { return l.Take(n) == 0 }

// Take takes n and gives 0, or takes nothing and tells how long to wait before
// asking again. That is Never if n is larger than a count of the rate.
func (l *Limiter) Take(n int) (wait time.Duration) {
	if l == nil {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for _, bucket := range l.buckets {
		if n > bucket.Burst() {
			return Never
		}
		if missing := float64(n) - bucket.TokensAt(now); missing > 0 {
			wait = max(wait, time.Duration(missing/float64(bucket.Limit())*float64(time.Second))+1)
		}
	}
	if wait == 0 {
		for _, bucket := range l.buckets {
			bucket.AllowN(now, n)
		}
	}
	return wait
}
