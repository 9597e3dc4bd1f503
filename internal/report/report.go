package report

import (
	"fmt"

	"github.com/millrace/millrace/internal/model"
)

// maxMessageBytes is where a node stops adding notes to a report's trace.
const maxMessageBytes = 800

// Report is a raw report on its way through the stages.
type Report struct {
	Raw Raw
	// Edition says which settings of its profile hold. Accepted marks a report that has passed n1 under them before.
	Edition  int64
	Accepted bool

	// Set by n1. Named is set for payload forms that name their device, and Code is that name as sent.
	Named          bool
	OnGatewayTopic bool
	Code           string
	Profile        *model.Profile
	// A report has readings or client attributes, never both.
	Readings, Attributes []model.Reading
	BadTime, BrokenClock string
	// Set by n3.
	Device *model.Device
	// Set by n6.
	Events []model.AlarmEvent

	// StandIn marks what takes the place of a report where a timer or an event causes something. It has no trace.
	StandIn bool

	// Outcome is that of the node now running. It starts as a plain success.
	Outcome Outcome
	Trail   *Trail
	// Ended keeps the report from all later nodes.
	Ended bool
}

// Fail marks the running node as failed for this report. The message begins with a fixed word for the cause.
func (r *Report) Fail(format string, args ...any) {
	r.Outcome = Outcome{Failed, fmt.Sprintf(format, args...)}
}

// Skip marks the running node as skipped for this report.
func (r *Report) Skip(reason string) { r.Outcome = Outcome{Skipped, reason} }

// Note adds a remark to the running node's row in the trace.
func (r *Report) Note(format string, args ...any) {
	switch message := &r.Outcome.Message; {
	case *message == "":
		*message = fmt.Sprintf(format, args...)
	case len(*message) < maxMessageBytes:
		if *message += "; " + fmt.Sprintf(format, args...); len(*message) >= maxMessageBytes {
			*message += "; further notes are left out"
		}
	}
}

// DeviceCode is the name under which the report is traced.
func (r *Report) DeviceCode() string {
	if r.Device != nil {
		return r.Device.Name
	}
	return r.Raw.Code
}
