package mqtt

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
)

// maxAbsentPerDevice bounds what is kept for a device that never comes back under the same client id.
const maxAbsentPerDevice = 8

// session is how a connection relates to earlier and later ones of its client.
type session struct {
	key sessionKey
	// resume means that the client asks for the subscriptions of its last connection.
	resume bool
	// lifetime is how long it wants those of this connection kept afterwards.
	lifetime time.Duration
}

type sessionKey struct {
	device uuid.UUID
	client string
}

// clientOf gives a digest, since a client id may be long, or be the device's only credential.
func clientOf(clientID string) string {
	if clientID == "" {
		return ""
	}
	digest := sha256.Sum256([]byte(clientID))
	return hex.EncodeToString(digest[:16])
}

// sessionState is what outlasts a connection, and a restart. Without a lifetime there is no session.
type sessionState struct {
	lifetime      time.Duration
	subscriptions subscriptions
}

func (s sessionState) equal(other sessionState) bool {
	return s.lifetime == other.lifetime && slices.Equal(s.subscriptions, other.subscriptions)
}

type keptSession struct {
	sessionState
	client string
	// left is zero while the client is connected.
	left time.Time
}

func (k *keptSession) hasExpired() bool { return !k.left.IsZero() && time.Since(k.left) >= k.lifetime }

// sessions ties client ids to connections. An id counts only within its
// device, and the empty one not at all.
type sessions struct {
	mu   sync.Mutex
	live map[sessionKey]*connection
	kept map[uuid.UUID][]*keptSession
	// touched has what the store holds of each session that may have changed since.
	touched map[sessionKey]sessionState
}

func newSessions() *sessions {
	return &sessions{live: map[sessionKey]*connection{}, kept: map[uuid.UUID][]*keptSession{}, touched: map[sessionKey]sessionState{}}
}

// join makes c the holder of its client id, and tells whether it has got its subscriptions back.
func (s *sessions) join(c *connection) (resumed bool) {
	key := c.session.key
	if key.client == "" {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if previous := s.live[key]; previous != nil {
		previous.giveWay()
	}
	s.live[key] = c
	if kept := s.find(key); kept != nil && c.session.resume && !kept.hasExpired() {
		c.subscriptions.Store(new(kept.subscriptions))
		resumed = true
	}
	s.set(key, c.sessionState())
	return resumed
}

// update notes c's subscriptions, unless a newer connection holds its client id.
func (s *sessions) update(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live[c.session.key] == c {
		s.set(c.session.key, c.sessionState())
	}
}

// leave frees c's client id, unless a newer connection holds it.
func (s *sessions) leave(c *connection) {
	key := c.session.key
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live[key] != c {
		return
	}
	delete(s.live, key)
	if kept := s.set(key, c.sessionState()); kept != nil {
		kept.left = time.Now()
		s.trim(key.device)
	}
}

// sweep ends the sessions that have expired, and those of deleted devices.
func (s *sessions) sweep(directory Directory) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for device, all := range s.kept {
		deleted := directory.Device(device) == nil
		for _, kept := range slices.Backward(all) {
			if deleted || kept.hasExpired() {
				s.set(sessionKey{device, kept.client}, sessionState{})
			}
		}
	}
}

func (c *connection) sessionState() sessionState {
	return sessionState{c.session.lifetime, *c.subscriptions.Load()}
}

// The methods below are called with the lock held.

func (s *sessions) find(key sessionKey) *keptSession {
	for _, kept := range s.kept[key.device] {
		if kept.client == key.client {
			return kept
		}
	}
	return nil
}

func (s *sessions) stateOf(key sessionKey) sessionState {
	if kept := s.find(key); kept != nil {
		return kept.sessionState
	}
	return sessionState{}
}

// set replaces a session by one whose client is connected. A state without a lifetime ends it, and gives nil.
func (s *sessions) set(key sessionKey, state sessionState) (kept *keptSession) {
	before := s.stateOf(key)
	if before.lifetime == 0 && state.lifetime == 0 {
		return nil
	}
	if _, touched := s.touched[key]; !touched {
		s.touched[key] = before
	}
	all := slices.DeleteFunc(s.kept[key.device], func(other *keptSession) bool { return other.client == key.client })
	if state.lifetime > 0 {
		kept = &keptSession{sessionState: state, client: key.client}
		all = append(all, kept)
	}
	if s.kept[key.device] = all; len(all) == 0 {
		delete(s.kept, key.device)
	}
	return kept
}

// trim ends the sessions of a device whose clients have been absent longest.
func (s *sessions) trim(device uuid.UUID) {
	absent := slices.DeleteFunc(slices.Clone(s.kept[device]), func(kept *keptSession) bool { return kept.left.IsZero() })
	for _, kept := range absent[:max(len(absent)-maxAbsentPerDevice, 0)] {
		s.set(sessionKey{device, kept.client}, sessionState{})
	}
}
