// Package ingress is stage n0 for every transport: it splits a message by
// device, picks each part's lane and journals it, at the pace of the lanes.
package ingress

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/report"
)

// maxCodeBytes is enough for the longest device name.
const maxCodeBytes = 1024

// Directory is what ingress needs to know of devices and profiles.
type Directory interface {
	Device(id uuid.UUID) *model.Device
	DeviceByCode(tenant uuid.UUID, code string) (*model.Device, error)
	Profile(id uuid.UUID) *model.Profile
	ProfileByTopic(tenant uuid.UUID, topic string) *model.Profile
}

// Ingress takes messages from authenticated senders.
type Ingress struct {
	// TenantLimits gives a tenant's rate limits, as another pointer once they change. Until it is set there are none.
	TenantLimits func(tenant uuid.UUID) *entity.TenantLimits
	// AttributesStored gives the position before which a lane's attribute reports are stored. Until it is set nobody waits for that.
	AttributesStored func(lane int) int64

	journal   journal.Journal
	directory Directory
	pacer     *Pacer
	limits    model.Limits
	throttle  *throttle
	uploads   uploads
}

// New makes the intake of one journal.
func New(j journal.Journal, directory Directory, pacer *Pacer, limits model.Limits) *Ingress {
	unlimited := &entity.TenantLimits{}
	return &Ingress{
		TenantLimits:     func(uuid.UUID) *entity.TenantLimits { return unlimited },
		AttributesStored: func(int) int64 { return math.MaxInt64 },
		journal:          j, directory: directory, pacer: pacer, limits: limits, throttle: newThrottle(),
	}
}

// Claim marks a report as report.Raw.OnOwnTopic if its sender's profile, which may be nil, has a filter
// for the topic. The mark is journaled, so that no later change of the profile alters how the report is read.
func Claim(raw *report.Raw, profile *model.Profile) bool {
	if profile == nil {
		return false
	}
	form := payload.FormOfOwnTopic(&profile.MQTT, raw.Topic)
	if form != payload.FormUnknown {
		raw.Profile, raw.CodeInTopic = profile.Name, form == payload.FormTelemetry
	}
	return form != payload.FormUnknown
}

// Receipt is for a message that is on its way to disk.
type Receipt struct {
	// Trace is the id of the message's first report.
	Trace report.TraceID
	// Commit covers all its reports. Nothing may be acknowledged before it ends well.
	Commit *journal.Commit
}

// FormOf gives the form in which a journaled report is to be parsed. A topic
// that is not built in gives the plant form, which it has if a profile or a broker's subscription names it.
func FormOf(raw *report.Raw) payload.Form {
	switch form, _ := payload.FormOfTopic(raw.Topic); {
	case raw.CodeInTopic:
		return payload.FormTelemetry
	case raw.OnOwnTopic():
		return payload.FormAttributes
	case form == payload.FormUnknown, raw.Profile != "" && !form.NamesDevice():
		return payload.FormPlant
	default:
		return form
	}
}

// entrance is what devices' connections and outside brokers share. It serves one goroutine at a time.
type entrance struct {
	*Ingress
	allowance int
	parts     []payload.Part
	// message is what the reports of the message in hand have in common.
	message report.Raw
	// ownLaneKey places what names no device that the sender may report for.
	ownLaneKey uint32
	raw        report.Raw
	onNamed    func(device uuid.UUID, name string)
}

// submit journals the parts of the message in hand, once the pacer lets its size in.
func (e *entrance) submit(ctx context.Context, parts []payload.Part, size int) (receipt Receipt, err error) {
	defer func() { e.raw = report.Raw{} }()
	if err := e.pacer.admit(ctx, e.message.Tenant, &e.allowance, cost(1, size)); err != nil {
		return Receipt{}, err
	}
	for i, part := range parts {
		e.address(part)
		if receipt.Commit, err = e.journal.Append(&e.raw); err != nil {
			return Receipt{}, err
		}
		if i == 0 {
			receipt.Trace = e.raw.Trace
		}
		if e.onNamed != nil && e.raw.Gateway && e.raw.Device != e.raw.Sender {
			e.onNamed(e.raw.Device, e.raw.Code)
		}
	}
	return receipt, nil
}

// refuseOversized journals, in place of the message in hand, a report that says why it was not kept.
func (e *entrance) refuseOversized(ctx context.Context, code string, size int) (Receipt, error) {
	e.message.Refusal = fmt.Sprintf("too_large: the report has %d bytes and the limit is %d (--max-report-bytes)",
		size, e.limits.ReportBytes)
	return e.submit(ctx, []payload.Part{{Code: code}}, 0)
}

// address makes e.raw, filed under the device that the part's code names.
func (e *entrance) address(part payload.Part) {
	raw, laneKey := &e.raw, e.ownLaneKey
	*raw = e.message
	raw.Payload = part.Payload
	if code := part.Code; code != raw.Code && strings.TrimSpace(code) != "" {
		raw.Code, raw.Device = code[:min(len(code), maxCodeBytes)], uuid.Nil
		named, _ := e.directory.DeviceByCode(raw.Tenant, code) // n3 reports an ambiguous code
		switch {
		case named != nil && (raw.Gateway || named.ID == raw.Sender):
			raw.Device, laneKey = named.ID, named.LaneKey
		case raw.Gateway:
			laneKey = model.LaneKey(raw.Tenant, code)
		}
	}
	raw.Trace.Lane = uint16(laneKey % uint32(e.journal.Lanes()))
}
