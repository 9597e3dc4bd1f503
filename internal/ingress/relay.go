package ingress

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/report"
)

// Envelope is what a subscription to an outside broker says of a message.
type Envelope struct {
	Tenant uuid.UUID
	Topic  string
	// Profile is where an unknown device is registered. Without one, the topic decides.
	Profile string
	// CodeInTopic means that the payload is plain telemetry of the device with this Code.
	CodeInTopic bool
	Code        string
}

// Relay is an outside broker's way in: a gateway that is no device. It serves one goroutine at a time.
type Relay struct {
	entrance entrance
	id       uuid.UUID
	size     int
}

// Relay starts taking messages that will have id as their sender.
func (in *Ingress) Relay(id uuid.UUID) *Relay {
	return &Relay{entrance: entrance{Ingress: in, ownLaneKey: id.ID()}, id: id}
}

// Split takes a message in hand, and gives the reports that Submit would make of it.
func (r *Relay) Split(envelope *Envelope, message string) []payload.Part {
	e := &r.entrance
	r.begin(envelope)
	clear(e.parts)
	e.parts, r.size = payload.Split(e.parts[:0], FormOf(&e.message), message, e.limits), len(message)
	if envelope.CodeInTopic {
		e.parts[0].Code = envelope.Code
	}
	return e.parts
}

// Submit journals the message in hand, as Sender.Submit does.
func (r *Relay) Submit(ctx context.Context) (Receipt, error) {
	return r.entrance.submit(ctx, r.entrance.parts, r.size)
}

// RefuseOversized journals, in place of a message that is too large to keep, a report that says so.
func (r *Relay) RefuseOversized(ctx context.Context, envelope *Envelope, size int) (Receipt, error) {
	r.begin(envelope)
	return r.entrance.refuseOversized(ctx, envelope.Code, size)
}

func (r *Relay) begin(envelope *Envelope) {
	r.entrance.message = report.Raw{
		Tenant: envelope.Tenant, Sender: r.id, Gateway: true, Topic: envelope.Topic,
		Profile: r.profileOf(envelope), CodeInTopic: envelope.CodeInTopic,
	}
}

func (r *Relay) profileOf(envelope *Envelope) string {
	if envelope.Profile != "" {
		return envelope.Profile
	}
	if profile := r.entrance.directory.ProfileByTopic(envelope.Tenant, envelope.Topic); profile != nil {
		return profile.Name
	}
	_, builtIn := payload.FormOfTopic(envelope.Topic)
	return cmp.Or(builtIn, "default")
}

// Journaled visits the relay's reports that arrived since a time and are still in the journal, in order for each device.
func (r *Relay) Journaled(since int64, visit func(*report.Raw)) error {
	for lane := range r.entrance.journal.Lanes() {
		err := r.visitLane(lane, since, visit)
		for errors.Is(err, journal.ErrTrimmed) {
			err = r.visitLane(lane, since, visit)
		}
		if err != nil {
			return fmt.Errorf("read lane %d of the journal: %w", lane, err)
		}
	}
	return nil
}

func (r *Relay) visitLane(lane int, since int64, visit func(*report.Raw)) error {
	from, err := r.entrance.journal.Seek(lane, since)
	if err != nil {
		return err
	}
	_, head := r.entrance.journal.Bounds(lane)
	for raw, err := range journal.Scan(r.entrance.journal, lane, from, head) {
		if err != nil {
			return err
		}
		if raw.Sender == r.id {
			visit(&raw)
		}
	}
	return nil
}
