package model

import (
	"encoding/json"

	"github.com/google/uuid"
)

// Severity is one of ThingsBoard's alarm severities.
type Severity string

// Severities lists them from the highest down.
var Severities = []Severity{"CRITICAL", "MAJOR", "MINOR", "WARNING", "INDETERMINATE"}

// Alarm is one occurrence of an alarm type on one originator. Times are Unix
// milliseconds, and zero when unset.
type Alarm struct {
	ID             uuid.UUID
	CreatedTime    int64
	TenantID       uuid.UUID
	CustomerID     uuid.UUID
	OriginatorType string
	OriginatorID   uuid.UUID
	Type           string
	Severity       Severity
	Acknowledged   bool
	Cleared        bool
	StartTs        int64
	EndTs          int64
	AckTs          int64
	ClearTs        int64
	AssigneeID     uuid.UUID
	AssignTs       int64
	Details        json.RawMessage `gorm:"serializer:json"`
	Propagation    Propagation     `gorm:"serializer:json"`
	// TraceID and ClearTraceID name the reports that raised and cleared it, if reports did.
	TraceID      string
	ClearTraceID string
	// SenderID delivered the report that raised it. A command may have to go back that way.
	SenderID uuid.UUID
	// Version rises with each change, so that a rule cannot overwrite a person's.
	Version int64
}

// Status is ThingsBoard's name for the two flags together.
func (a *Alarm) Status() string {
	status := "ACTIVE"
	if a.Cleared {
		status = "CLEARED"
	}
	if a.Acknowledged {
		return status + "_ACK"
	}
	return status + "_UNACK"
}

// Propagation says under which other entities an alarm is listed.
type Propagation struct {
	Propagate              bool     `json:"propagate"`
	PropagateToOwner       bool     `json:"propagateToOwner"`
	PropagateToTenant      bool     `json:"propagateToTenant"`
	PropagateRelationTypes []string `json:"propagateRelationTypes"`
}

// AlarmChange is a change of an alarm that an action can follow.
type AlarmChange string

// Escalation is a rise in severity.
const (
	AlarmRaised       AlarmChange = "RAISED"
	AlarmEscalated    AlarmChange = "ESCALATED"
	AlarmAcknowledged AlarmChange = "ACKNOWLEDGED"
	AlarmCleared      AlarmChange = "CLEARED"
)

// AlarmEvent is a change, with the alarm as it left it.
type AlarmEvent struct {
	Change AlarmChange
	Alarm  Alarm
}
