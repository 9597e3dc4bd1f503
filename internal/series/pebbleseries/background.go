package pebbleseries

import (
	"fmt"
	"log/slog"
	"slices"
	"time"
)

// A head that is not full is sealed once writes pause for a tick or it is old,
// which gives back its memory and disk. A small one is not worth a new table.
const (
	sealTick       = 5 * time.Second
	headAge        = 10 * time.Minute
	smallHeadBytes = 1 << 20
)

// sealInBackground also retries, each tick, a seal that failed.
func (s *Store) sealInBackground() {
	defer close(s.stopped)
	ticker := time.NewTicker(sealTick)
	defer ticker.Stop()
	var seen logPosition
	for {
		if err := s.sealFrozen(); err != nil {
			slog.Error("series points stay in their log until sealing works again", "error", err)
		}
		select {
		case <-s.stop:
			return
		case <-s.wake:
		case <-ticker.C:
			seen = s.freezeIfDue(seen)
		}
	}
}

type logPosition struct{ file, record uint64 }

// freezeIfDue takes the position that it returned a tick ago.
func (s *Store) freezeIfDue(seen logPosition) logPosition {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.active
	if h == nil || h.bytes < smallHeadBytes || len(s.frozen) > 0 {
		return logPosition{}
	}
	now := logPosition{s.logs.last, h.log.appended.Load()}
	if now == seen || time.Since(h.begun) > headAge {
		s.freeze()
	}
	return now
}

// sealFrozen seals heads oldest first. Readers see each in memory until it is on disk.
func (s *Store) sealFrozen() error {
	for h := s.oldestFrozen(); h != nil; h = s.oldestFrozen() {
		s.changing.Lock()
		err := seal(s.db, h)
		s.changing.Unlock()
		if err == nil {
			err = s.logs.remove(h.log)
		}
		if err != nil {
			err = fmt.Errorf("seal %s: %w", h.log.path, err)
		}
		if s.endSeal(err); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) oldestFrozen() *head {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.frozen) == 0 {
		return nil
	}
	return s.frozen[0]
}

func (s *Store) endSeal(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sealErr = err; err == nil {
		s.frozen = slices.Delete(s.frozen, 0, 1)
	}
	close(s.sealEnded)
	s.sealEnded = make(chan struct{})
}
