package action

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/outbox"
	"github.com/millrace/millrace/internal/report"
)

// Cause is the report that changed an alarm.
type Cause struct {
	Trace  report.TraceID
	Device *model.Device
	// Sender delivered the report: the device itself, a gateway or a broker.
	Sender uuid.UUID
	// Pace is the per-device limit of the device's profile.
	Pace     time.Duration
	Readings []model.Reading
	// Requested has the lifetime of commands count from now: someone has asked for them.
	Requested bool
	// Untraced marks a cause that is no report. Its commands take the trace of their alarm, if that has one.
	Untraced bool
}

// Commands makes the commands that follow an event, oldest action first. It
// touches only memory, and keeps nothing of cause. An action that cannot make a
// command gives a note that says why, and a failed one, which is stored for people to find.
func (s *Service) Commands(event model.AlarmEvent, cause Cause) (commands []outbox.Command, notes []string) {
	for _, action := range s.of(cause.Device.TenantID) {
		if action.AlarmType != event.Alarm.Type || action.On != event.Change {
			continue
		}
		command := action.command(&facts{event, cause})
		if command.State == outbox.Failed {
			notes = append(notes, fmt.Sprintf("action %q: %s", action.Name, command.Error))
		}
		commands = append(commands, command)
	}
	return commands, notes
}

func (c *compiled) command(f *facts) outbox.Command {
	arrived := time.Unix(0, f.Trace.Arrived).UnixMilli()
	if f.Requested {
		arrived = time.Now().UnixMilli()
	}
	command := outbox.Command{
		TenantID: c.TenantID, DeviceID: f.Device.ID, TraceID: f.traceID(), Name: c.Name,
		UnsafeToRepeat: c.UnsafeToRepeat, Pace: f.Pace,
		CreatedTime: arrived, ExpirationTime: arrived + c.LifetimeMs,
	}
	command.Kind, command.Target = c.effect.address(f.Cause)
	body, err := c.effect.body(f)
	if err == nil {
		command.Body, err = json.Marshal(body)
	}
	if err != nil {
		command.Body = json.RawMessage("{}")
		command.Fail(err)
	}
	return command
}

func (f *facts) traceID() string {
	if f.Untraced {
		return f.Alarm.TraceID
	}
	return f.Trace.String()
}

// Senders gives the outbox a sender for each kind of command that actions make.
func (s *Service) Senders(devices RPCSender) map[outbox.Kind]outbox.Sender {
	return map[outbox.Kind]outbox.Sender{KindRPC: rpcSender{devices}, KindSerial: serialSender{s}}
}
