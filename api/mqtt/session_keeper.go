package mqtt

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
)

const (
	// saveEvery lets a login and its subscriptions share a write.
	saveEvery  = 500 * time.Millisecond
	sweepEvery = time.Minute
	// savedAtOnce keeps the writer's transactions short.
	savedAtOnce = 500
	// lastSaveTimeout is how long a shutdown waits for the database.
	lastSaveTimeout = 2 * time.Second
)

// sessionStore keeps sessions across restarts. Saving one without a lifetime deletes it.
type sessionStore interface {
	load(ctx context.Context) (map[sessionKey]sessionState, error)
	save(ctx context.Context, changes map[sessionKey]sessionState) error
}

// restore takes up the stored sessions. Their lifetimes begin anew, since when a client left is not worth a write.
func (s *sessions) restore(ctx context.Context, store sessionStore) error {
	stored, err := store.load(ctx)
	if err != nil {
		return fmt.Errorf("load MQTT sessions: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for key, state := range stored {
		s.kept[key.device] = append(s.kept[key.device], &keptSession{state, key.client, now})
	}
	return nil
}

// keep has the store follow the sessions until ctx ends, and then writes what is left.
func (s *sessions) keep(ctx context.Context, store sessionStore, directory Directory) {
	logFailure := rate.Sometimes{Interval: time.Minute}
	saves, sweeps := time.NewTicker(saveEvery), time.NewTicker(sweepEvery)
	defer saves.Stop()
	defer sweeps.Stop()
	for {
		select {
		case <-saves.C:
			if err := s.save(ctx, store); err != nil && ctx.Err() == nil {
				logFailure.Do(func() { slog.Error("MQTT sessions could not be written, and will be tried again", "error", err) })
			}
		case <-sweeps.C:
			s.sweep(directory)
		case <-ctx.Done():
			s.saveLast(context.WithoutCancel(ctx), store)
			return
		}
	}
}

func (s *sessions) saveLast(ctx context.Context, store sessionStore) {
	ctx, cancel := context.WithTimeout(ctx, lastSaveTimeout)
	defer cancel()
	if err := s.save(ctx, store); err != nil {
		slog.Warn("the latest changes of some MQTT sessions were not written", "error", err)
	}
}

func (s *sessions) save(ctx context.Context, store sessionStore) error {
	for more := true; more; {
		changes := s.takeChanges()
		if len(changes) == 0 {
			break
		}
		if err := store.save(ctx, changes); err != nil {
			s.distrust(changes)
			return err
		}
		more = len(changes) == savedAtOnce
	}
	return nil
}

// takeChanges passes over a session that is back as it was, as when a client repeats its subscriptions at each login.
func (s *sessions) takeChanges() map[sessionKey]sessionState {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := map[sessionKey]sessionState{}
	for key, stored := range s.touched {
		if state := s.stateOf(key); !state.equal(stored) {
			changes[key] = state
		}
		if delete(s.touched, key); len(changes) == savedAtOnce {
			break
		}
	}
	return changes
}

// distrust has sessions written again whatever becomes of them, since a write that failed may yet have been made.
func (s *sessions) distrust(changes map[sessionKey]sessionState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range changes {
		s.touched[key] = sessionState{lifetime: -1}
	}
}
