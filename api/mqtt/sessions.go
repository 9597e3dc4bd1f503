package mqtt

import (
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
)

// maxSavedPerDevice bounds the memory taken by a device that never comes back under the same client id.
const maxSavedPerDevice = 8

// session is how a connection relates to earlier and later ones of its client.
type session struct {
	key sessionKey
	// resume means that the client asks for the subscriptions of its last connection.
	resume bool
	// lifetime is how long it wants those of this connection kept afterwards.
	lifetime time.Duration
}

// sessions ties client ids to connections. An id counts only within its
// device, and the empty one not at all.
type sessions struct {
	since time.Time

	mu    sync.Mutex
	live  map[sessionKey]*connection
	saved map[uuid.UUID][]savedSession // oldest first
}

type sessionKey struct {
	device   uuid.UUID
	clientID string
}

type savedSession struct {
	clientID      string
	subscriptions *subscriptions
}

func newSessions() *sessions {
	return &sessions{since: time.Now(), live: map[sessionKey]*connection{}, saved: map[uuid.UUID][]savedSession{}}
}

// join makes c the holder of its client id, and tells whether it has got its subscriptions back.
func (s *sessions) join(c *connection) (resumed bool) {
	key := c.session.key
	if key.clientID == "" {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if previous := s.live[key]; previous != nil {
		previous.giveWay()
		s.save(previous)
	}
	s.live[key] = c
	saved := s.takeSaved(key)
	if saved == nil || !c.session.resume {
		return false
	}
	c.subscriptions.Store(saved)
	return true
}

// mayHaveLost tells whether a session from before the server's start could still be alive for its client.
func (s *sessions) mayHaveLost(asked session) bool {
	return asked.resume && time.Since(s.since) < asked.lifetime
}

// leave frees c's client id, unless a newer connection holds it.
func (s *sessions) leave(c *connection) {
	key := c.session.key
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live[key] == c {
		delete(s.live, key)
		s.save(c)
	}
}

func (s *sessions) save(c *connection) {
	if c.session.lifetime == 0 {
		return
	}
	key := c.session.key
	saved := append(s.saved[key.device], savedSession{key.clientID, c.subscriptions.Load()})
	s.saved[key.device] = slices.Delete(saved, 0, max(len(saved)-maxSavedPerDevice, 0))
}

func (s *sessions) takeSaved(key sessionKey) *subscriptions {
	saved := s.saved[key.device]
	i := slices.IndexFunc(saved, func(one savedSession) bool { return one.clientID == key.clientID })
	if i < 0 {
		return nil
	}
	taken := saved[i].subscriptions
	if s.saved[key.device] = slices.Delete(saved, i, i+1); len(saved) == 1 {
		delete(s.saved, key.device)
	}
	return taken
}
