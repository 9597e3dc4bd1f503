// Package inflight lets a deletion wait for the writes that began before it, without holding up later ones.
package inflight

import "sync"

// Writes is safe for concurrent use, and ready as its zero value.
type Writes struct {
	// awaiting comes before mu.
	awaiting sync.Mutex
	mu       sync.Mutex
	current  *sync.WaitGroup
}

// Begin counts a write until Done is called on the result.
func (w *Writes) Begin() interface{ Done() } {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current == nil {
		w.current = new(sync.WaitGroup)
	}
	w.current.Add(1)
	return w.current
}

// Await returns once every write that began before the call is done.
func (w *Writes) Await() {
	w.awaiting.Lock()
	defer w.awaiting.Unlock()
	w.mu.Lock()
	earlier := w.current
	w.current = nil
	w.mu.Unlock()
	if earlier != nil {
		earlier.Wait()
	}
}
