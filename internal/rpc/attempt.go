package rpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

// A line pauses after an attempt that came to nothing.
const (
	minPause = 100 * time.Millisecond
	maxPause = time.Second
)

// attempt is one try at delivering a call. It has a goroutine of its own.
type attempt struct {
	// newest is the device's newest listener when the attempt began.
	newest  *registration
	written bool
	cancel  context.CancelFunc
}

// update calls step with mu held, and then moves the device's line on.
func (s *Service) update(device uuid.UUID, step func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	step()
	s.advance(device)
}

// begin is called with mu held.
func (s *Service) begin(c *call) {
	device := s.sources.Entities.Directory.Device(c.DeviceID)
	if device == nil {
		s.withdrawAll(c.DeviceID, errDeviceGone)
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), min(s.patience.acknowledgement, c.remaining()))
	a := &attempt{newest: s.listeners[device.ID], cancel: cancel}
	c.attempt = a
	message := model.RPC{DeviceID: device.ID, DeviceName: device.Name, RequestID: c.requestID(), Method: c.Method, Params: json.RawMessage(c.Params)}
	listeners := a.newest.andOlder()
	go func() {
		defer cancel()
		err := offer(ctx, listeners, message, func() { s.update(device.ID, func() { s.markWritten(c, a) }) })
		s.update(device.ID, func() { s.settle(c, a, err) })
	}()
}

func (s *Service) markWritten(c *call, a *attempt) {
	if c.attempt == a {
		a.written = true
		s.move(c, Sent, "", nil)
	}
}

// settle takes what a listener made of an attempt.
func (s *Service) settle(c *call, a *attempt, err error) {
	c.attempt = nil
	_, refused := errors.AsType[*model.CallerError](err)
	unheard := errors.Is(err, model.ErrNotListening) && !a.written
	switch {
	case c.Finished:
	case err == nil:
		s.move(c, Delivered, "", nil)
		s.awaitResponse(c)
	case s.expireIfDue(c):
	case refused:
		s.move(c, Failed, errorResponse(err.Error()), err)
	case !unheard:
		s.countFailure(c, err)
	}
	if c.unsent() && s.listeners[c.DeviceID] == a.newest {
		s.pause(c.DeviceID, c.pauseAfter(unheard))
	}
}

// pauseAfter grows with each failure, or with the time for which nobody has listened.
func (c *call) pauseAfter(unheard bool) time.Duration {
	if unheard {
		return min(max(time.Since(time.UnixMilli(c.CreatedTime)), minPause), maxPause)
	}
	return minPause << (c.Failures - 1)
}

// countFailure is for an attempt that may or may not have reached the device.
func (s *Service) countFailure(c *call, cause error) {
	if c.Failures++; c.Failures <= c.Retries {
		s.move(c, Timeout, "", nil)
		return
	}
	if errors.Is(cause, context.DeadlineExceeded) {
		cause = ErrNoAnswer
	}
	s.move(c, Failed, errorResponse(fmt.Sprintf("attempt %d, the last, was not acknowledged: %v", c.Failures, cause)), ErrNoAnswer)
}
