package device

import (
	"context"
	"hash/maphash"
	"net/netip"
	"sync"
	"time"
)

const (
	// An address is refused freeRefusals times at once, and is forgiven one every forgiveEvery.
	freeRefusals = 10
	forgiveEvery = 6 * time.Second
	// Each further refusal waits delayStep longer, up to maxDelay.
	delayStep = 250 * time.Millisecond
	maxDelay  = 3 * time.Second
	maxDebt   = (freeRefusals + maxDelay/delayStep) * forgiveEvery
	// maxDelayed keeps those who wait for a refusal from taking the sockets of good logins.
	maxDelayed = 128
)

var addressSeed = maphash.MakeSeed()

// refusals slows repeated bad logins. Addresses that share a slot slow only each other's bad ones.
type refusals struct {
	mu sync.Mutex
	// forgiven is when a slot will have no more refusals against it.
	forgiven [4096]time.Time
	delayed  int
}

// slow counts a refusal, and returns when it may be sent.
func (r *refusals) slow(ctx context.Context, address netip.Addr) {
	delay := r.count(address, time.Now())
	if delay == 0 {
		return
	}
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.delayed--
}

// count gives the delay of a refusal. Unless that is 0, it is now among the delayed.
func (r *refusals) count(address netip.Addr, now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	forgiven := &r.forgiven[maphash.Comparable(addressSeed, siteOf(address))%uint64(len(r.forgiven))]
	debt := min(max(forgiven.Sub(now), 0), maxDebt-forgiveEvery) + forgiveEvery
	*forgiven = now.Add(debt)
	excess := (debt+forgiveEvery-1)/forgiveEvery - freeRefusals
	if excess <= 0 || r.delayed == maxDelayed {
		return 0
	}
	r.delayed++
	return excess * delayStep
}

// siteOf takes an IPv6 network for one address, since a host can pick any in it.
func siteOf(address netip.Addr) netip.Addr {
	if address = address.Unmap(); address.Is6() {
		return netip.PrefixFrom(address, 64).Masked().Addr()
	}
	return address
}
