package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/uuid"
)

// Kind names the Sender that carries a command. It is stored.
type Kind string

// State is how far a command has come. It is stored.
type State string

// A command is Queued or Sending until it reaches one of the other states, which are final.
const (
	Queued State = "QUEUED"
	// Sending is recorded before a command that is unsafe to repeat is handed to its sender.
	Sending State = "SENDING"
	Sent    State = "SENT"
	// Skipped is a repeat of the command sent just before it, which the pace would have held back.
	Skipped State = "SKIPPED"
	Expired State = "EXPIRED"
	Failed  State = "FAILED"
	// Unknown is a command that is unsafe to repeat and may or may not have arrived.
	Unknown State = "UNKNOWN"
)

var states = []State{Queued, Sending, Sent, Skipped, Expired, Failed, Unknown}

// Command is one message to the outside. Times are Unix milliseconds.
type Command struct {
	ID       uuid.UUID `json:"id"`
	TenantID uuid.UUID `json:"-"`
	DeviceID uuid.UUID `json:"deviceId" doc:"The device whose report caused the command."`
	TraceID  string    `json:"traceId"`
	Name     string    `json:"name" doc:"What made the command, such as the name of an action."`
	Kind     Kind      `json:"kind"`
	Target   string    `json:"target" doc:"A port's name or a device's id. A target takes one command at a time."`
	// RequestID rises from 1 for each target, and is the same on every attempt.
	RequestID      int32           `json:"requestId"`
	Body           json.RawMessage `json:"body" gorm:"serializer:json"`
	UnsafeToRepeat bool            `json:"unsafeToRepeat"`
	// Pace is the least time between the commands of two reports of DeviceID on this target.
	Pace time.Duration `json:"-"`

	State    State  `json:"state"`
	Attempts int    `json:"attempts"`
	Error    string `json:"error,omitempty" doc:"Why the command is waiting or was not sent."`

	CreatedTime    int64 `json:"createdTime" doc:"When its report arrived."`
	ExpirationTime int64 `json:"expirationTime"`
	FinishedTime   int64 `json:"finishedTime,omitempty"`
}

// Fail marks a command that could not be made. Add records it and never sends it.
func (c *Command) Fail(reason error) {
	c.Error = reason.Error()
	c.finish(Failed)
}

func (c *Command) finish(state State) {
	c.State, c.FinishedTime = state, time.Now().UnixMilli()
}

func (c *Command) finished() bool { return c.FinishedTime != 0 }

func (c *Command) expiry() time.Time { return time.UnixMilli(c.ExpirationTime) }

// Sender carries the commands of one Kind. Calls for one target never overlap.
type Sender interface {
	// Send returns by the end of ctx, and neither changes nor keeps command. Its error decides what follows:
	//   - a *model.CallerError fails the command;
	//   - model.ErrNotListening and ErrNotSent have it tried again;
	//   - after any other it may have arrived, so it is tried again only if that is safe.
	Send(ctx context.Context, command *Command) error
}

// ErrNotSent is wrapped by a Sender that failed before any of the command left.
var ErrNotSent = errors.New("not sent")
