// Package action ties commands to changes of alarms. It keeps each tenant's
// actions, makes their commands, and carries those out of the outbox.
package action

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/outbox"
)

const (
	defaultLifetime = time.Minute
	maxLifetime     = 24 * time.Hour
	maxNameLength   = 255
)

var changes = []model.AlarmChange{model.AlarmRaised, model.AlarmEscalated, model.AlarmCleared}

// Action is a command to send when an alarm changes. It has exactly one of RPC and Serial.
type Action struct {
	_ struct{} `additionalProperties:"false"`

	ID             uuid.UUID         `json:"id" doc:"Given, the action with this id is replaced."`
	CreatedTime    int64             `json:"createdTime" readOnly:"true"`
	TenantID       uuid.UUID         `json:"-"`
	Name           string            `json:"name"`
	AlarmType      string            `json:"alarmType"`
	On             model.AlarmChange `json:"on" gorm:"column:alarm_change" doc:"RAISED, ESCALATED or CLEARED."`
	RPC            *RPC              `json:"rpc,omitempty" gorm:"serializer:json"`
	Serial         *Serial           `json:"serial,omitempty" gorm:"serializer:json"`
	LifetimeMs     int64             `json:"lifetimeMs" doc:"How long after its report's arrival the command may be sent. Default 60000."`
	UnsafeToRepeat bool              `json:"unsafeToRepeat" doc:"Never send the command twice, even if that means not at all."`
}

// RPC is a call to the alarm's device.
type RPC struct {
	_ struct{} `additionalProperties:"false"`

	Method string          `json:"method"`
	Params json.RawMessage `json:"params" doc:"Any JSON. Its strings may hold placeholders. Default {}."`
}

// Serial is a frame for a port.
type Serial struct {
	_ struct{} `additionalProperties:"false"`

	Port string `json:"port" doc:"Name of a port that the operator has granted."`
	Text string `json:"text" doc:"The frame, with its line ending. It may hold placeholders."`
}

// effect is the part of an action that differs by kind.
type effect interface {
	// address says where the command goes.
	address(cause Cause) (kind outbox.Kind, target string)
	// body gives what the kind's sender needs, ready for JSON.
	body(facts *facts) (any, error)
}

// compiled is an action that has been checked. It is never changed.
type compiled struct {
	Action
	effect effect
}

// compile fills in defaults. Its error is a model.ErrInvalid that names the field.
func compile(action Action) (*compiled, error) {
	action.LifetimeMs = cmp.Or(action.LifetimeMs, defaultLifetime.Milliseconds())
	if action.RPC != nil && len(bytes.TrimSpace(action.RPC.Params)) == 0 {
		action.RPC = &RPC{Method: action.RPC.Method, Params: json.RawMessage("{}")}
	}
	err := cmp.Or(checkName("name", action.Name), checkName("alarmType", action.AlarmType))
	var effect effect
	switch {
	case err != nil:
	case !slices.Contains(changes, action.On):
		err = model.Invalidf("on is %.64q: use RAISED, ESCALATED or CLEARED", action.On)
	case action.LifetimeMs < 0 || action.LifetimeMs > maxLifetime.Milliseconds():
		err = model.Invalidf("lifetimeMs must be between 1 and %d", maxLifetime.Milliseconds())
	case (action.RPC == nil) == (action.Serial == nil):
		err = model.Invalidf("give exactly one of rpc and serial")
	case action.RPC != nil:
		effect, err = compileRPC(action.RPC)
	default:
		effect, err = compileSerial(action.Serial)
	}
	if err != nil {
		return nil, err
	}
	return &compiled{action, effect}, nil
}

func checkName(field, name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return model.Invalidf("%s is missing", field)
	case utf8.RuneCountInString(name) > maxNameLength || strings.ContainsFunc(name, unicode.IsControl):
		return model.Invalidf("%s must be at most %d characters, none of them a control character", field, maxNameLength)
	}
	return nil
}
