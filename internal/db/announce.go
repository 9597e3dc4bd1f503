package db

import "sync"

// announcements spare readers of a table from polling it.
type announcements struct {
	mu      sync.Mutex
	waiting map[string]chan struct{}
}

// Announced implements DB.
func (a *announcements) Announced(topic string) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.waiting == nil {
		a.waiting = map[string]chan struct{}{}
	}
	if a.waiting[topic] == nil {
		a.waiting[topic] = make(chan struct{})
	}
	return a.waiting[topic]
}

func (a *announcements) announce(topics []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, topic := range topics {
		if waiting := a.waiting[topic]; waiting != nil {
			close(waiting)
			delete(a.waiting, topic)
		}
	}
}
