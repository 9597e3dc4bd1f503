// Package ingress is stage n0 for every transport: it splits a message by
// device, picks each part's lane and journals it, at the pace of the lanes.
package ingress

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/report"
)

// maxCodeBytes is enough for the longest device name.
const maxCodeBytes = 1024

// ErrUnknownSender means that the sending device has been deleted.
var ErrUnknownSender = errors.New("the device no longer exists")

// Directory is what ingress needs to know of devices and profiles.
type Directory interface {
	Device(id uuid.UUID) *model.Device
	DeviceByCode(tenant uuid.UUID, code string) (*model.Device, error)
	ProfileByTopic(tenant uuid.UUID, topic string) *model.Profile
}

// Appender is the writing side of the journal.
type Appender interface {
	Lanes() int
	Append(raw *report.Raw) (*journal.Commit, error)
}

// Ingress takes messages from authenticated senders.
type Ingress struct {
	journal   Appender
	directory Directory
	pacer     *Pacer
	limits    model.Limits
}

// New makes the intake of one journal.
func New(j Appender, directory Directory, pacer *Pacer, limits model.Limits) *Ingress {
	return &Ingress{journal: j, directory: directory, pacer: pacer, limits: limits}
}

// Receipt is for a message that is on its way to disk.
type Receipt struct {
	// Trace is the id of the message's first report.
	Trace report.TraceID
	// Commit covers all its reports. Nothing may be acknowledged before it ends well.
	Commit *journal.Commit
}

// Sender is one connection's way in. It serves one goroutine at a time.
type Sender struct {
	ingress   *Ingress
	device    uuid.UUID
	allowance int
	parts     []payload.Part
	raw       report.Raw
}

// Sender starts taking messages from a device whose credentials have been checked.
func (in *Ingress) Sender(device uuid.UUID) *Sender { return &Sender{ingress: in, device: device} }

// Submit journals a message, whatever its topic and bytes: the stages judge
// those. It blocks while intake is paced. After an error nothing may be acknowledged.
func (s *Sender) Submit(ctx context.Context, topic, message string) (Receipt, error) {
	if len(message) > s.ingress.limits.ReportBytes {
		return s.RefuseOversized(ctx, topic, len(message))
	}
	sender, err := s.admit(ctx, len(message))
	if err != nil {
		return Receipt{}, err
	}
	defer func() { clear(s.parts) }()
	var receipt Receipt
	for i, part := range s.split(sender, topic, message) {
		s.raw = s.ingress.address(sender, part.Code)
		s.raw.Topic, s.raw.Payload = topic, part.Payload
		appended, err := s.append()
		if err != nil {
			return Receipt{}, err
		}
		if receipt.Commit = appended.Commit; i == 0 {
			receipt.Trace = appended.Trace
		}
	}
	return receipt, nil
}

// RefuseOversized journals, in place of a message that is too large to keep, a report that says so.
func (s *Sender) RefuseOversized(ctx context.Context, topic string, size int) (Receipt, error) {
	sender, err := s.admit(ctx, 0)
	if err != nil {
		return Receipt{}, err
	}
	s.raw = s.ingress.address(sender, "")
	s.raw.Topic = topic
	s.raw.Refusal = fmt.Sprintf("too_large: the report has %d bytes and the limit is %d (--max-report-bytes)",
		size, s.ingress.limits.ReportBytes)
	return s.append()
}

func (s *Sender) admit(ctx context.Context, size int) (*model.Device, error) {
	sender := s.ingress.directory.Device(s.device)
	if sender == nil {
		return nil, ErrUnknownSender
	}
	return sender, s.ingress.pacer.admit(ctx, sender.TenantID, &s.allowance, cost(1, size))
}

func (s *Sender) append() (Receipt, error) {
	commit, err := s.ingress.journal.Append(&s.raw)
	receipt := Receipt{Trace: s.raw.Trace, Commit: commit}
	s.raw = report.Raw{}
	return receipt, err
}

func (s *Sender) split(sender *model.Device, topic, message string) []payload.Part {
	form, _ := payload.FormOfTopic(topic)
	if form == payload.FormUnknown && s.ingress.directory.ProfileByTopic(sender.TenantID, topic) != nil {
		form = payload.FormPlant
	}
	s.parts = payload.Split(s.parts[:0], form, message, s.ingress.limits)
	return s.parts
}

// address files a report under the device that code names. What names none,
// or one that the sender may not report for, takes the sender's lane.
func (in *Ingress) address(sender *model.Device, code string) report.Raw {
	raw := report.Raw{Tenant: sender.TenantID, Sender: sender.ID, Gateway: sender.Gateway, Device: sender.ID, Code: sender.Name}
	laneKey := sender.LaneKey
	if code != sender.Name && strings.TrimSpace(code) != "" {
		raw.Code, raw.Device = code[:min(len(code), maxCodeBytes)], uuid.Nil
		named, _ := in.directory.DeviceByCode(sender.TenantID, code) // n3 reports an ambiguous code
		switch {
		case named != nil && (sender.Gateway || named.ID == sender.ID):
			raw.Device, laneKey = named.ID, named.LaneKey
		case sender.Gateway:
			laneKey = model.LaneKey(sender.TenantID, code)
		}
	}
	raw.Trace.Lane = uint16(laneKey % uint32(in.journal.Lanes()))
	return raw
}
