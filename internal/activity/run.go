package activity

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/google/uuid"
	"golang.org/x/time/rate"

	"github.com/millrace/millrace/internal/live"
)

const (
	tickEvery = 500 * time.Millisecond
	// roundEvery is how often lastActivityTime is written, in ms, while the rounds are short enough.
	roundEvery = 3000
	// changesAtOnce and timesAtOnce are how many devices share a transaction, for which the lanes may have to wait.
	changesAtOnce = 100
	timesAtOnce   = 300
	// lastAtOnce and shutdownGrace bound the writes at a shutdown.
	lastAtOnce    = 2000
	shutdownGrace = 5 * time.Second
	// leastFresh lets a device turn active although its timeout, in ms, is shorter than the way to the next tick.
	leastFresh = 2000
)

// round writes lastActivityTime of the devices where it was behind, one transaction a tick.
type round struct {
	waiting []uuid.UUID
	began   int64
	// covers is the time of which no activity is missing once the round is over.
	covers span
}

// Run writes what changes until ctx ends, and then what is left.
func (s *Service) Run(ctx context.Context) {
	logFailure := rate.Sometimes{Interval: time.Minute}
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if err := s.tick(ctx); err != nil && ctx.Err() == nil {
				logFailure.Do(func() {
					slog.Error("the activity of devices could not be written, and will be tried again", "error", err)
				})
			}
		case <-ctx.Done():
			if err := s.finish(context.WithoutCancel(ctx)); err != nil {
				slog.Warn("the latest activity of some devices was not written", "error", err)
			}
			return
		}
	}
}

func (s *Service) tick(ctx context.Context) error {
	if err := s.prepare(ctx); err != nil {
		return err
	}
	if err := s.writePaced(ctx, s.changed()); err != nil {
		return err
	}
	if err := s.advance(ctx, &s.everyone, (*record).behind); err != nil {
		return err
	}
	if len(s.everyone.waiting) > 0 {
		return s.advance(ctx, &s.watched, s.watchedAndBehind)
	}
	if now := s.now(); now-s.vigil.savedAt >= saveEvery {
		s.vigil.savedAt = now
		return s.sources.DB.WriteBehind(ctx, s.everyone.covers.save)
	}
	return nil
}

// writePaced rests after each full transaction for as long as that took, so that a storm leaves half of the writer to others.
func (s *Service) writePaced(ctx context.Context, devices []uuid.UUID) error {
	for batch := range slices.Chunk(devices, changesAtOnce) {
		began := time.Now()
		if err := s.write(ctx, batch); err != nil || len(batch) < changesAtOnce {
			return err
		}
		select {
		case <-time.After(time.Since(began)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// finish writes all that is behind, without pauses.
func (s *Service) finish(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, shutdownGrace)
	defer cancel()
	if err := s.prepare(ctx); err != nil {
		return err
	}
	if err := s.writeAll(ctx, s.changed()); err != nil {
		return err
	}
	if err := s.writeAll(ctx, s.fleet.find((*record).behind)); err != nil {
		return err
	}
	return s.sources.DB.WriteBehind(ctx, s.vigil.present.save)
}

func (s *Service) writeAll(ctx context.Context, devices []uuid.UUID) error {
	for batch := range slices.Chunk(devices, lastAtOnce) {
		if err := s.write(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// prepare learns how far silence can be judged, and by which timeouts.
func (s *Service) prepare(ctx context.Context) error {
	if through, blind := s.progress(); blind {
		s.vigil.interrupt(s.now())
	} else {
		s.vigil.extend(through.UnixMilli())
	}
	return s.tenants.loadTimeouts(ctx, s.sources.Attributes)
}

// changed lists the devices that have an event due.
func (s *Service) changed() []uuid.UUID {
	now := s.now()
	return s.fleet.find(func(r *record) bool {
		return r.judgeable() && (r.link != r.stored.link || r.revived(now) || r.fellSilent(&s.vigil))
	})
}

// advance writes the next part of a round, and begins a new one when it is time.
func (s *Service) advance(ctx context.Context, r *round, wanted func(*record) bool) error {
	if now := s.now(); len(r.waiting) == 0 && (now-r.began >= roundEvery || now < r.began) {
		*r = round{waiting: s.fleet.find(wanted), began: now, covers: s.vigil.present}
	}
	batch := r.waiting[:min(len(r.waiting), timesAtOnce)]
	if err := s.write(ctx, batch); err != nil {
		return err
	}
	r.waiting = r.waiting[len(batch):]
	return nil
}

func (s *Service) watchedAndBehind(r *record) bool {
	return r.behind() && s.sources.Live.Watched(live.Topic{Kind: live.Attributes, ID: r.id})
}

// judgeable is false only between the first device of a tenant and the next tick.
func (r *record) judgeable() bool { return r.tenant.timeouts != nil }

func (r *record) behind() bool { return r.seen > r.stored.lastActivity }

// revived tells whether an inactive device has new activity, and not only an old report that was caught up.
func (r *record) revived(now int64) bool {
	return !r.stored.active && r.behind() && now-r.seen < max(r.timeout(), leastFresh)
}

// fellSilent tells whether the timeout has passed for a device that is active or has never been declared otherwise.
func (r *record) fellSilent(v *vigil) bool {
	return (r.stored.active || r.stored.lastAlarm == 0) && v.outlasts(max(r.seen, r.created), r.timeout())
}
