package rpc

import "time"

// Shorten makes every wait last as long as wait.
func (s *Service) Shorten(wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.patience = patience{wait, wait, wait}
}

// Idle tells whether memory is free of calls and listeners.
func (s *Service) Idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.lines)+len(s.loads)+len(s.listeners)+len(s.gateways) == 0
}
