package ingress

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/report"
)

// ErrUnknownSender means that the sending device has been deleted.
var ErrUnknownSender = errors.New("the device no longer exists")

// Sender is one connection's way in. It serves one goroutine at a time.
type Sender struct {
	entrance entrance
	device   uuid.UUID
}

// Sender starts taking messages from a device whose credentials have been checked.
func (in *Ingress) Sender(device uuid.UUID) *Sender { return &Sender{entrance{Ingress: in}, device} }

// Submit journals a message, whatever its topic and bytes: the stages judge
// those. It blocks while intake is paced. After an error nothing may be acknowledged.
func (s *Sender) Submit(ctx context.Context, topic, message string) (Receipt, error) {
	e := &s.entrance
	if len(message) > e.limits.ReportBytes {
		return s.RefuseOversized(ctx, topic, len(message))
	}
	if err := s.begin(topic); err != nil {
		return Receipt{}, err
	}
	form, _ := payload.FormOfTopic(topic)
	if form == payload.FormUnknown && e.directory.ProfileByTopic(e.message.Tenant, topic) != nil {
		form = payload.FormPlant
	}
	e.parts = payload.Split(e.parts[:0], form, message, e.limits)
	defer clear(e.parts)
	return e.submit(ctx, e.parts, len(message))
}

// RefuseOversized journals, in place of a message that is too large to keep, a report that says so.
func (s *Sender) RefuseOversized(ctx context.Context, topic string, size int) (Receipt, error) {
	if err := s.begin(topic); err != nil {
		return Receipt{}, err
	}
	return s.entrance.refuseOversized(ctx, "", size)
}

func (s *Sender) begin(topic string) error {
	device := s.entrance.directory.Device(s.device)
	if device == nil {
		return ErrUnknownSender
	}
	s.entrance.ownLaneKey = device.LaneKey
	s.entrance.message = report.Raw{
		Tenant: device.TenantID, Sender: device.ID, Gateway: device.Gateway, Device: device.ID, Code: device.Name, Topic: topic,
	}
	return nil
}
