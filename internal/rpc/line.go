package rpc

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
)

// Everything in this file is called with Service.mu held.

// line holds a device's pending calls, oldest first. A persistent call that has
// finished stays until that is stored, so that a repeated reply waits for the same commit.
type line struct {
	calls []*call
	// pause, while it is set, keeps calls from leaving. A new listener ends it.
	pause *time.Timer
}

// call is a Record in a line.
type call struct {
	Record
	persistent bool
	// waiter is nil for a persistent call, and once the caller has been told.
	waiter *waiter
	// stored is closed when the last change of a persistent call is on disk.
	stored <-chan struct{}

	expiry  *time.Timer
	attempt *attempt // nil unless a listener has the call now
	// overdue marks a delivered call that has held up the next for long enough.
	overdue bool
}

func (c *call) unsent() bool {
	return !c.Finished && c.attempt == nil && (c.Status == Queued || c.Status == Timeout)
}

// silence is the error of a call that ends without an answer.
func (c *call) silence() error {
	if c.Status == Queued {
		return ErrNeverSent
	}
	return ErrNoAnswer
}

// later has step called with mu held, and then moves the device's line on.
func (s *Service) later(wait time.Duration, device uuid.UUID, step func()) *time.Timer {
	return time.AfterFunc(wait, func() { s.update(device, step) })
}

func (s *Service) enqueue(c *call) {
	if s.stopped {
		return
	}
	l := s.lines[c.DeviceID]
	if l == nil {
		l = &line{}
		s.lines[c.DeviceID] = l
	}
	l.calls = append(l.calls, c)
	s.weigh(&c.Record, 1)
	s.watchExpiry(c)
	s.advance(c.DeviceID)
}

// watchExpiry looks again if the clock has been set back in the meantime.
func (s *Service) watchExpiry(c *call) {
	c.expiry = s.later(c.remaining(), c.DeviceID, func() {
		if !c.Finished && !s.expireIfDue(c) {
			s.watchExpiry(c)
		}
	})
}

func (s *Service) expireIfDue(c *call) (due bool) {
	if due = c.remaining() <= 0; due {
		s.move(c, Expired, "", c.silence())
	}
	return due
}

func (s *Service) find(device uuid.UUID, matches func(*call) bool) *call {
	if l := s.lines[device]; l != nil {
		if i := slices.IndexFunc(l.calls, matches); i >= 0 {
			return l.calls[i]
		}
	}
	return nil
}

// move is the one place where a call in a line changes its status. If that ends the call, its caller gets outcome.
func (s *Service) move(c *call, status Status, response string, outcome error) {
	if !c.enter(status, response) {
		return
	}
	if c.Finished {
		c.disarm()
	}
	switch {
	case c.persistent:
		record := c.Record
		c.stored = s.recorder.add(func(tx *db.Tx) error {
			if record.Finished {
				tx.AfterCommit(func() { s.update(record.DeviceID, func() { s.remove(c) }) })
			}
			return s.saveProgress(tx, record)
		})
	case c.Finished:
		s.tell(c, outcome)
		s.remove(c)
	case c.OneWay && status == Sent:
		s.tell(c, nil)
	}
}

// disarm leaves an attempt that has been written to get its acknowledgement.
func (c *call) disarm() {
	c.expiry.Stop()
	if c.attempt != nil && !c.attempt.written {
		c.attempt.cancel()
	}
}

// withdraw ends a call without storing anything of it.
func (s *Service) withdraw(c *call, reason error) {
	c.Finished = true
	if c.expiry != nil {
		c.disarm()
	}
	s.tell(c, reason)
	s.remove(c)
}

func (s *Service) withdrawAll(device uuid.UUID, reason error) {
	for s.lines[device] != nil {
		s.withdraw(s.lines[device].calls[0], reason)
	}
}

func (s *Service) remove(c *call) {
	l := s.lines[c.DeviceID]
	if l == nil {
		return
	}
	if i := slices.Index(l.calls, c); i >= 0 {
		l.calls = slices.Delete(l.calls, i, i+1)
		s.weigh(&c.Record, -1)
	}
	if len(l.calls) == 0 {
		l.unpause()
		delete(s.lines, c.DeviceID)
	}
}

func (s *Service) pause(device uuid.UUID, wait time.Duration) {
	if l := s.lines[device]; l != nil && l.pause == nil {
		l.pause = s.later(wait, device, l.unpause)
	}
}

func (l *line) unpause() {
	if l.pause != nil {
		l.pause.Stop()
		l.pause = nil
	}
}

// advance sends the device's next call, if one may go.
func (s *Service) advance(device uuid.UUID) {
	for l := s.lines[device]; l != nil && l.pause == nil; l = s.lines[device] {
		c := s.next(l, s.listeners[device])
		if c == nil {
			return
		}
		if !s.expireIfDue(c) {
			s.begin(c)
			return
		}
	}
}

// next picks the oldest call that is still to be sent, unless one before it holds it up.
func (s *Service) next(l *line, newest *registration) *call {
	if newest == nil {
		return nil
	}
	for _, c := range l.calls {
		switch {
		case c.unsent():
			return c
		case s.holdsUp(c, newest):
			return nil
		}
	}
	return nil
}

func (s *Service) holdsUp(c *call, newest *registration) bool {
	switch {
	case c.Finished:
		return false
	case c.attempt != nil:
		// A call that went to an earlier listener may be lost, and would then come after those made later.
		return s.sources.Order != Burst || !c.attempt.written || c.attempt.newest != newest
	}
	return s.sources.Order == OnResponse && c.Status == Delivered && !c.overdue
}

// awaitResponse bounds the time for which a delivered call holds up the next.
func (s *Service) awaitResponse(c *call) {
	if s.sources.Order == OnResponse && !c.Finished {
		s.later(s.patience.response, c.DeviceID, func() { c.overdue = true })
	}
}
