// Package report holds a report's types, from the bytes that arrived to what
// each stage made of them. It does no I/O.
package report

import "github.com/google/uuid"

// Raw is a report as it arrived: what the journal and the archive keep.
type Raw struct {
	Trace  TraceID
	Tenant uuid.UUID
	// Sender is the device whose credentials delivered the report.
	Sender uuid.UUID
	// Gateway tells whether the sender could then report for other devices.
	Gateway bool
	// Device is the device that the report was about on arrival, or uuid.Nil
	// if its code named none that the sender could report for.
	Device uuid.UUID
	// Code is the device code that the payload names, or else the sender's name.
	Code    string
	Topic   string
	Payload string // any bytes
	// Refusal says why ingress did not take the payload. It is empty for most reports.
	Refusal string

	// Profile is set where a profile, and not the topic alone, gave the report its
	// meaning. From an outside broker, whose Sender is no device, it names the
	// profile under which an unknown code is registered. See also OnOwnTopic.
	Profile string
	// CodeInTopic marks such a report whose payload is plain telemetry, and names no device.
	CodeInTopic bool
}

// OnOwnTopic tells that the topic matched, on arrival, a filter of its sender's
// Profile: that for telemetry with CodeInTopic, and else that for attributes.
func (r *Raw) OnOwnTopic() bool {
	return r.Profile != "" && r.Device == r.Sender && r.Device != uuid.Nil
}

// Size is about how many bytes the report takes in memory.
func (r *Raw) Size() int {
	const fixed = 128
	return fixed + len(r.Code) + len(r.Topic) + len(r.Payload) + len(r.Refusal) + len(r.Profile)
}
