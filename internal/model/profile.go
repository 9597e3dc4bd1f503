package model

import (
	"encoding/json"

	"github.com/google/uuid"
)

// Profile is what the pipeline knows of a device profile. Like Device it is
// never changed in place, so a pointer to it can key a cache.
type Profile struct {
	ID       uuid.UUID
	TenantID uuid.UUID
	Name     string
	// TransportType is DEFAULT, MQTT, COAP, LWM2M or SNMP.
	TransportType string
	MQTT          MQTTSettings
	Pipeline      PipelineSettings
	// Alarms is ThingsBoard's profileData.alarms, as it was saved.
	Alarms json.RawMessage
	// Edition is when Pipeline took the place of Earlier's. Editions rise with each change to any profile's settings.
	Edition int64
	Earlier *Profile
}

// MQTTSettings is what Millrace uses of an MQTT profile's transportConfiguration.
type MQTTSettings struct {
	// Each is a well-formed topic filter, or empty.
	TelemetryTopic, AttributesTopic, AttributesSubscribeTopic string
	// Protobuf tells that the payload type is PROTOBUF.
	Protobuf bool
}

// At gives the profile with the pipeline settings of an edition, or the oldest that is known. A nil profile stays nil.
func (p *Profile) At(edition int64) *Profile {
	for p != nil && p.Edition > edition && p.Earlier != nil {
		p = p.Earlier
	}
	return p
}
