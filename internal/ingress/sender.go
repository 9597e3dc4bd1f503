package ingress

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/report"
)

const maxReasonBytes = 1024

// ErrUnknownSender means that the sending device has been deleted.
var ErrUnknownSender = errors.New("the device no longer exists")

// Sender is one connection's way in. It serves one goroutine at a time.
type Sender struct {
	entrance  entrance
	device    uuid.UUID
	impatient bool
}

// Sender starts taking messages from a device whose credentials have been checked.
func (in *Ingress) Sender(device uuid.UUID) *Sender {
	return &Sender{entrance: entrance{Ingress: in}, device: device}
}

// Impatient gives a sender for the same device whose methods, in place of
// waiting out a rate limit, give a *LimitError and journal nothing.
func (s *Sender) Impatient() *Sender {
	return &Sender{entrance: entrance{Ingress: s.entrance.Ingress, onNamed: s.entrance.onNamed}, device: s.device, impatient: true}
}

// OnNamed has named called in Submit for each other device that a gateway's message names,
// with uuid.Nil if it is not registered yet. The name is as sent, and part of the message: clone it to keep it.
func (s *Sender) OnNamed(named func(device uuid.UUID, name string)) { s.entrance.onNamed = named }

// Submit journals a message, whatever its topic and bytes: the stages judge those.
// It blocks while intake is paced or a rate limit holds. After an error nothing may be acknowledged.
func (s *Sender) Submit(ctx context.Context, topic, message string) (Receipt, error) {
	e := &s.entrance
	if len(message) > e.limits.ReportBytes {
		return s.RefuseOversized(ctx, topic, len(message))
	}
	device, err := s.begin(topic)
	if err != nil {
		return Receipt{}, err
	}
	form := s.settleForm(device)
	e.parts = payload.Split(e.parts[:0], form, message, e.limits)
	defer clear(e.parts)
	if err := s.charge(ctx, device, bill{form: form, parts: e.parts, relayed: device.Gateway && form.NamesDevice()}); err != nil {
		return Receipt{}, err
	}
	receipt, err := e.submit(ctx, e.parts, len(message))
	if err == nil && form.HasAttributes() {
		e.uploads.note(s.device, receipt.Commit)
	}
	return receipt, err
}

// settleForm gives the form of the message in hand.
func (s *Sender) settleForm(device *model.Device) payload.Form {
	directory, message := s.entrance.directory, &s.entrance.message
	if form, _ := payload.FormOfTopic(message.Topic); form != payload.FormUnknown {
		return form
	}
	if Claim(message, directory.Profile(device.ProfileID)) {
		return FormOf(message)
	}
	if directory.ProfileByTopic(message.Tenant, message.Topic) != nil {
		return payload.FormPlant
	}
	return payload.FormUnknown
}

// Refuse journals a message that can never succeed, as a FAILED trace with its bytes and the reason.
func (s *Sender) Refuse(ctx context.Context, topic, message, reason string) (Receipt, error) {
	e := &s.entrance
	if len(message) > e.limits.ReportBytes {
		return s.RefuseOversized(ctx, topic, len(message))
	}
	if err := s.beginRefusal(ctx, topic); err != nil {
		return Receipt{}, err
	}
	e.message.Refusal = cmp.Or(strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], ""), "refused")
	return e.submit(ctx, []payload.Part{{Payload: message}}, len(message))
}

// RefuseOversized journals, in place of a message that is too large to keep, a report that says so.
func (s *Sender) RefuseOversized(ctx context.Context, topic string, size int) (Receipt, error) {
	if err := s.beginRefusal(ctx, topic); err != nil {
		return Receipt{}, err
	}
	return s.entrance.refuseOversized(ctx, "", size)
}

// Charge counts a message that is no report against the limits on messages.
func (s *Sender) Charge(ctx context.Context) error { return s.chargeMessage(ctx, false) }

// ChargeRelayed is Charge for what a gateway sends on behalf of a device behind it.
func (s *Sender) ChargeRelayed(ctx context.Context) error { return s.chargeMessage(ctx, true) }

func (s *Sender) chargeMessage(ctx context.Context, relayed bool) error {
	device := s.entrance.directory.Device(s.device)
	if device == nil {
		return ErrUnknownSender
	}
	return s.charge(ctx, device, bill{relayed: relayed && device.Gateway})
}

func (s *Sender) beginRefusal(ctx context.Context, topic string) error {
	device, err := s.begin(topic)
	if err != nil {
		return err
	}
	return s.charge(ctx, device, bill{})
}

func (s *Sender) begin(topic string) (*model.Device, error) {
	device := s.entrance.directory.Device(s.device)
	if device == nil {
		return nil, ErrUnknownSender
	}
	s.entrance.ownLaneKey = device.LaneKey
	s.entrance.message = report.Raw{
		Tenant: device.TenantID, Sender: device.ID, Gateway: device.Gateway, Device: device.ID, Code: device.Name, Topic: topic,
	}
	return device, nil
}
