package mqtt

import (
	"slices"
	"sync"

	"github.com/mochi-mqtt/server/v2/packets"
)

// filterSet has an entry for each of knownFilters.
type filterSet [len(knownFilters)]subscription

type subscription struct {
	held bool
	qos  byte
}

// subscriptions is a connection's filterSet, which other goroutines read.
type subscriptions struct {
	mu      sync.Mutex
	filters filterSet
}

func (s *subscriptions) load() filterSet {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.filters
}

func (s *subscriptions) store(filters filterSet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.filters = filters
}

// to looks up one of knownFilters.
func (s *subscriptions) to(filter string) subscription {
	return s.load()[slices.Index(knownFilters[:], filter)]
}

func (c *connection) subscribe(requests packets.Subscriptions) {
	filters := c.subscriptions.load()
	for _, request := range requests {
		code := min(request.Qos, 1)
		switch i := slices.Index(knownFilters[:], request.Filter); {
		case i >= 0:
			filters[i] = subscription{held: true, qos: code}
		case c.v5:
			code = packets.ErrTopicFilterInvalid.Code
		default:
			code = packets.ErrUnspecifiedError.Code
		}
		c.reasonCodes = append(c.reasonCodes, code)
	}
	c.subscriptions.store(filters)
}

func (c *connection) unsubscribe(requests packets.Subscriptions) {
	filters := c.subscriptions.load()
	for _, request := range requests {
		code := packets.CodeNoSubscriptionExisted.Code
		if i := slices.Index(knownFilters[:], request.Filter); i >= 0 && filters[i].held {
			filters[i], code = subscription{}, packets.CodeSuccess.Code
		}
		c.reasonCodes = append(c.reasonCodes, code)
	}
	c.subscriptions.store(filters)
}
