// Package alarms evaluates the alarm rules of device profiles.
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
	// ClearRules is an easy slip beside createRules, and would leave the alarm on for ever.
	ClearRules json.RawMessage `json:"clearRules"`
}

type ruleDefinition struct {
	Condition struct {
		Spec    typed              `json:"spec"`
		Filters []filterDefinition `json:"condition"`
	} `json:"condition"`
	Schedule     typed           `json:"schedule"`
	AlarmDetails string          `json:"alarmDetails"`
	DashboardID  json.RawMessage `json:"dashboardId"`
}

type typed struct {
	Type string `json:"type"`
}

type filterDefinition struct {
	Key struct {
		Type string `json:"type"`
		Key  string `json:"key"`
	} `json:"key"`
	// Value is what a filter on a CONSTANT tests.
	Value     any                 `json:"value"`
	Predicate predicate.Predicate `json:"predicate"`
}
