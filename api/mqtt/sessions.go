package mqtt

import (
	"slices"
	"sync"

	"github.com/google/uuid"
)

// maxSavedPerDevice bounds the memory taken by a device that never comes back under the same client id.
const maxSavedPerDevice = 8

// session is how a connection relates to earlier and later ones of its client.
type session struct {
	clientID string
	// persistent means that the client wants its subscriptions to outlast the connection.
	persistent bool
	// resumed means that it has got them back.
	resumed bool
}

// sessions ties client ids to connections. An id counts only within its
// device, and the empty one not at all.
type sessions struct {
	mu    sync.Mutex
	live  map[sessionKey]*connection
	saved map[uuid.UUID][]savedSession // oldest first
}

type sessionKey struct {
	device   uuid.UUID
	clientID string
}

type savedSession struct {
	clientID string
	filters  filterSet
}

// join makes c the holder of its client id.
func (s *sessions) join(c *connection) {
	if c.session.clientID == "" {
		return
	}
	key := sessionKey{c.device.ID, c.session.clientID}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live == nil {
		s.live, s.saved = map[sessionKey]*connection{}, map[uuid.UUID][]savedSession{}
	}
	if previous := s.live[key]; previous != nil {
		previous.giveWay()
		s.save(previous)
	}
	s.live[key] = c
	if filters, found := s.takeSaved(key); found && c.session.persistent {
		c.session.resumed = true
		c.subscriptions.store(filters)
	}
}

// leave frees c's client id, unless a newer connection holds it.
func (s *sessions) leave(c *connection) {
	key := sessionKey{c.device.ID, c.session.clientID}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live[key] == c {
		delete(s.live, key)
		s.save(c)
	}
}

func (s *sessions) save(c *connection) {
	if !c.session.persistent {
		return
	}
	saved := s.saved[c.device.ID]
	saved = append(saved, savedSession{c.session.clientID, c.subscriptions.load()})
	s.saved[c.device.ID] = slices.Delete(saved, 0, max(len(saved)-maxSavedPerDevice, 0))
}

func (s *sessions) takeSaved(key sessionKey) (filters filterSet, found bool) {
	saved := s.saved[key.device]
	i := slices.IndexFunc(saved, func(one savedSession) bool { return one.clientID == key.clientID })
	if i < 0 {
		return filterSet{}, false
	}
	filters = saved[i].filters
	if s.saved[key.device] = slices.Delete(saved, i, i+1); len(saved) == 1 {
		delete(s.saved, key.device)
	}
	return filters, true
}
