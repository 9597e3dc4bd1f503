// Package live tells subscribers in this process of changes as they happen. It keeps nothing.
package live

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

// Kind is what has changed.
type Kind uint8

// The ID of a Topic is an entity's for Telemetry and Attributes, and a tenant's for Alarms.
const (
	Telemetry Kind = iota
	Attributes
	Alarms
	kinds
)

// Topic is what can be subscribed to.
type Topic struct {
	Kind Kind
	ID   uuid.UUID
}

// Update is one change. Subscribers share it and may keep it, so it points into no buffer and nobody changes it.
type Update struct {
	Topic
	// Scope is that of attributes.
	Scope model.Scope
	// Values are attributes that were written, or latest values that have moved.
	Values []model.Datum
	// Deleted are keys that no longer have a value.
	Deleted []string
	// Alarm is as the change left it, or as it was if AlarmDeleted. It is nil if many have changed.
	Alarm        *model.Alarm
	AlarmDeleted bool
}

// Hub is safe for concurrent use, and ready as its zero value.
type Hub struct {
	// counts spare the pipeline the lock while nobody watches.
	counts      [kinds]atomic.Int64
	mu          sync.RWMutex
	subscribers map[Topic][]*func(Update)
}

// Subscribe has deliver called with each update, on the publisher's goroutine: it
// must not block, nor write to the database. One call may still follow cancel.
func (h *Hub) Subscribe(topic Topic, deliver func(Update)) (cancel func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.subscribers == nil {
		h.subscribers = map[Topic][]*func(Update){}
	}
	// Publish walks these slices after unlocking, so none is changed in place.
	h.subscribers[topic] = append(slices.Clip(h.subscribers[topic]), &deliver)
	h.counts[topic.Kind].Add(1)
	return sync.OnceFunc(func() { h.unsubscribe(topic, &deliver) })
}

func (h *Hub) unsubscribe(topic Topic, deliver *func(Update)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.counts[topic.Kind].Add(-1)
	h.subscribers[topic] = slices.DeleteFunc(slices.Clone(h.subscribers[topic]), func(other *func(Update)) bool { return other == deliver })
	if len(h.subscribers[topic]) == 0 {
		delete(h.subscribers, topic)
	}
}

// Watched tells whether an update is worth making.
func (h *Hub) Watched(topic Topic) bool { return len(h.of(topic)) > 0 }

// Publish hands update to the subscribers of its topic.
func (h *Hub) Publish(update Update) {
	for _, deliver := range h.of(update.Topic) {
		(*deliver)(update)
	}
}

func (h *Hub) of(topic Topic) []*func(Update) {
	if h.counts[topic.Kind].Load() == 0 {
		return nil
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.subscribers[topic]
}
