// Package alarms evaluates the alarm rules of device profiles.
//
// A profile's JSON compiles to a ruleSet, which judges facts: it does no I/O and
// reads no clock. An Engine gathers the facts, keeps them, and acts on the verdicts.
package alarms

import (
	"encoding/json"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/predicate"
)

// definition is one element of ThingsBoard's profileData.alarms.
type definition struct {
	AlarmType   string                             `json:"alarmType"`
	CreateRules map[model.Severity]*ruleDefinition `json:"createRules"`
	ClearRule   *ruleDefinition                    `json:"clearRule"`
	model.Propagation
}

type ruleDefinition struct {
	Condition struct {
		Spec    specDefinition     `json:"spec"`
		Filters []filterDefinition `json:"condition"`
	} `json:"condition"`
	Schedule     scheduleDefinition `json:"schedule"`
	AlarmDetails string             `json:"alarmDetails"`
	DashboardID  json.RawMessage    `json:"dashboardId"`
}

type specDefinition struct {
	Type   string           `json:"type"`
	Unit   string           `json:"unit"`
	Amount amountDefinition `json:"predicate"`
}

type filterDefinition struct {
	Key struct {
		Type string `json:"type"`
		Key  string `json:"key"`
	} `json:"key"`
	// Value is what a filter on a CONSTANT tests.
	Value     any `json:"value"`
	Predicate struct {
		predicate.Predicate
		// Unit and Duration are those of a NO_DATA predicate.
		Unit     string           `json:"unit"`
		Duration amountDefinition `json:"duration"`
	} `json:"predicate"`
}

// amountDefinition is a count or a length of time.
type amountDefinition struct {
	predicate.Operand
	// StaticValue is what ThingsBoard 4.3 calls the DefaultValue.
	StaticValue any `json:"staticValue"`
}

// UnmarshalJSON also takes a bare number.
func (d *amountDefinition) UnmarshalJSON(text []byte) error {
	if text[0] != '{' {
		return json.Unmarshal(text, &d.DefaultValue)
	}
	type members amountDefinition
	return json.Unmarshal(text, (*members)(d))
}

type scheduleDefinition struct {
	Type       string `json:"type"`
	Timezone   string `json:"timezone"`
	DaysOfWeek []int  `json:"daysOfWeek"`
	window
	Items []struct {
		DayOfWeek int  `json:"dayOfWeek"`
		Enabled   bool `json:"enabled"`
		window
	} `json:"items"`
	DynamicValue *predicate.DynamicValue `json:"dynamicValue"`
}
