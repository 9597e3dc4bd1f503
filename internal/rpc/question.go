package rpc

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/internal/model"
)

const (
	maxQuestionsOfDevice = 100
	// serviceID names the server that holds a question, of which ThingsBoard can have several.
	serviceID = "millrace"
)

// questions are the calls that devices have made and that wait for a rule's answer.
type questions struct {
	mu     sync.Mutex
	open   map[uuid.UUID]*question // by session id, which each has for itself
	counts map[uuid.UUID]int       // by device
}

type question struct {
	device  uuid.UUID
	answer  func(json.RawMessage)
	timeout *time.Timer
}

// Ask emits a device's call as TO_SERVER_RPC_REQUEST, and returns once that is on disk. Unless it fails,
// answer is called once: with a rule's reply, or with {"error":"timeout"} after 60 s. answer must not block.
// A call that is malformed, or one too many, gives a model.ErrInvalid.
func (s *Service) Ask(ctx context.Context, device *model.Device, requestID int32, method string, params json.RawMessage, answer func(json.RawMessage)) error {
	call, err := screen(model.RPC{Method: method, Params: params})
	if err != nil {
		return err
	}
	session := uuid.New()
	if err := s.openQuestion(session, &question{device: device.ID, answer: answer}); err != nil {
		return err
	}
	metadata := map[string]string{"deviceName": device.Name, "requestId": strconv.Itoa(int(requestID)), "serviceId": serviceID, "sessionId": session.String()}
	if profile := s.sources.Entities.Directory.Profile(device.ProfileID); profile != nil {
		metadata["deviceType"] = profile.Name
	}
	err = s.sources.DB.WriteBehind(ctx, func(tx *db.Tx) error {
		return event.Emit(tx, eventOf(device, "TO_SERVER_RPC_REQUEST", metadata), map[string]any{"method": call.Method, "params": call.Params})
	})
	if err != nil && s.questions.take(session) != nil { // otherwise it has had its answer
		return fmt.Errorf("pass on the call of device %s: %w", device.ID, err)
	}
	return nil
}

// Answer replies to the call whose event had this sessionId, and tells whether that was still open.
func (s *Service) Answer(sessionID uuid.UUID, reply json.RawMessage) bool {
	q := s.questions.take(sessionID)
	if q != nil {
		q.answer(reply)
	}
	return q != nil
}

func (s *Service) openQuestion(session uuid.UUID, q *question) error {
	all := &s.questions
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.counts[q.device] >= maxQuestionsOfDevice {
		return model.Invalidf("the device has %d calls that wait for an answer: wait for one before the next", maxQuestionsOfDevice)
	}
	q.timeout = time.AfterFunc(s.patience.answer, func() { s.Answer(session, json.RawMessage(errorResponse("timeout"))) })
	all.open[session] = q
	all.counts[q.device]++
	return nil
}

// take closes a question, and gives nil if that has happened already.
func (all *questions) take(session uuid.UUID) *question {
	all.mu.Lock()
	defer all.mu.Unlock()
	q := all.open[session]
	if q == nil {
		return nil
	}
	q.timeout.Stop()
	delete(all.open, session)
	if all.counts[q.device]--; all.counts[q.device] == 0 {
		delete(all.counts, q.device)
	}
	return q
}
