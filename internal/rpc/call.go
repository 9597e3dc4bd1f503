package rpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// maxAuditedParams bounds the audit log, and the entries that wait for the database.
const maxAuditedParams = 1024

// How a call can end badly, other than by its caller's fault.
var (
	ErrNeverSent = errors.New("the device did not listen for calls in time")
	ErrNoAnswer  = errors.New("the device did not answer in time")
	ErrBadReply  = fmt.Errorf("the device's reply is not JSON of at most %d bytes", maxReplyBytes)
)

var errDeviceGone = model.NotFoundf("The device has been deleted")

// Result is the id of a persistent call, or else the reply, which is empty for a one-way call.
type Result struct {
	ID    uuid.UUID
	Reply json.RawMessage
}

// Call makes a user's call. It returns once a persistent call is stored, a one-way
// call is on its way, or a two-way call is answered. If ctx ends first, the call is withdrawn.
func (s *Service) Call(ctx context.Context, caller auth.Caller, id uuid.UUID, request Request) (Result, error) {
	device, err := s.sources.Entities.DeviceFor(caller, auth.Write, id)
	if err != nil {
		return Result{}, err
	}
	record, err := request.record(device)
	if err != nil {
		return Result{}, err
	}
	entry := caller.Did(audit.RPCCall, auth.DeviceSubject(device), map[string]any{
		"oneWay": record.OneWay, "method": record.Method, "params": fmt.Sprintf("%.*s", maxAuditedParams, record.Params),
	})
	if request.Persistent {
		return Result{ID: record.ID}, s.callPersistently(ctx, record, entry)
	}
	reply, err := s.callLightly(ctx, record, entry)
	return Result{Reply: reply}, err
}

func (s *Service) callPersistently(ctx context.Context, record Record, entry audit.Entry) error {
	var outcome error
	if record.Finished {
		outcome, entry.Failure = ErrNeverSent, ErrNeverSent.Error()
	}
	err := s.sources.DB.Write(ctx, func(tx *db.Tx) error {
		s.mu.Lock()
		err := s.checkRoom(&record)
		s.mu.Unlock()
		if err != nil {
			return err
		}
		if err := s.insert(tx, record); err != nil {
			return err
		}
		return audit.Record(tx, entry)
	})
	if err != nil {
		return err
	}
	return outcome
}

// waiter is the caller of a lightweight call.
type waiter struct {
	entry audit.Entry
	// done is closed once reply and err are set.
	done  chan struct{}
	reply json.RawMessage
	err   error
}

func (s *Service) callLightly(ctx context.Context, record Record, entry audit.Entry) (_ json.RawMessage, err error) {
	if record.Number, err = s.numbers.take(ctx, record.DeviceID); err != nil {
		return nil, err
	}
	w := &waiter{entry: entry, done: make(chan struct{})}
	c := &call{Record: record, waiter: w}
	if err := s.admit(c); err != nil {
		return nil, err
	}
	select {
	case <-w.done:
	case <-ctx.Done():
		s.mu.Lock()
		defer s.mu.Unlock()
		s.withdraw(c, fmt.Errorf("the caller stopped waiting: %w", ctx.Err()))
		s.advance(c.DeviceID)
	}
	return w.reply, w.err
}

func (s *Service) admit(c *call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkRoom(&c.Record); err != nil {
		return err
	}
	if c.Finished {
		s.tell(c, ErrNeverSent)
	} else {
		s.enqueue(c)
	}
	return nil
}

// tell gives a lightweight call's outcome to its caller, if it still waits, and to the audit log.
func (s *Service) tell(c *call, err error) {
	w, device := c.waiter, c.DeviceID
	if w == nil {
		return
	}
	c.waiter, w.reply, w.err = nil, json.RawMessage(c.Response), err
	close(w.done)
	entry := w.entry
	if err != nil {
		entry.Failure = err.Error()
	}
	s.recorder.add(func(tx *db.Tx) error {
		if s.sources.Entities.TenantProfileName(entry.TenantID) == "" { // the tenant has gone, and its log with it
			return nil
		}
		if err := s.numbers.save(tx, device); err != nil {
			return err
		}
		return audit.Record(tx, entry)
	})
}

// Notify makes a persistent one-way call of Millrace's own. It counts towards the limits on pending calls
// but is not refused by them, and it does nothing for a device that tx has deleted.
func (s *Service) Notify(tx *db.Tx, device *model.Device, method string, params json.RawMessage, lifetime time.Duration) error {
	request := Request{Method: method, Params: params, OneWay: true, ExpirationTime: new(time.Now().Add(lifetime).UnixMilli())}
	record, err := request.record(device)
	if err != nil {
		return err
	}
	if err := s.insert(tx, record); !errors.Is(err, errDeviceGone) {
		return err
	}
	return nil
}

// Reply takes a device's reply, and returns once a persistent call's outcome is on disk. An unknown
// id is no error. A reply that is too large fails its call, and gives a model.ErrInvalid.
func (s *Service) Reply(ctx context.Context, device uuid.UUID, requestID int32, reply []byte) error {
	var refusal, outcome error
	status, response := Successful, ""
	switch {
	case len(reply) > maxReplyBytes:
		refusal = model.Invalidf("the reply has %d bytes, and may have %d", len(reply), maxReplyBytes)
		status, response, outcome = Failed, errorResponse(refusal.Error()), ErrBadReply
	case len(reply) == 0 || utf8.Valid(reply) && json.Valid(reply):
		response = string(reply)
	default:
		response, outcome = errorResponse(string(reply)), ErrBadReply
	}
	stored, err := s.conclude(device, requestID, func(c *call) { s.move(c, status, response, outcome) })
	if stored != nil {
		err = s.recorder.await(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("store the reply to request %d: %w", requestID, err)
	}
	return refusal
}

// conclude has end called for a call that has not expired, and tells when its outcome is stored, if it is to be.
func (s *Service) conclude(device uuid.UUID, requestID int32, end func(*call)) (stored <-chan struct{}, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil, errStopped
	}
	c := s.find(device, func(c *call) bool { return c.requestID() == requestID })
	if c == nil {
		return nil, nil
	}
	if !s.expireIfDue(c) {
		end(c)
	}
	s.advance(device)
	return c.stored, nil
}
