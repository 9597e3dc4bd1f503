// Package payload turns the bytes of a report into readings. docs/payloads.md
// states the forms and rules.
package payload

import "strings"

// Form is the shape that a payload is expected to have.
type Form uint8

// The topic decides the form.
const (
	FormUnknown   Form = iota
	FormTelemetry      // {"rpm":1}, {"ts":...,"values":{...}}, or an array of those
	FormPlant          // {"deviceCode":"A","data":...}
	FormGateway        // {"A":[...],"B":[...]}
)

const (
	// TopicTelemetry is where a device reports for itself over MQTT.
	TopicTelemetry = "v1/devices/me/telemetry"
	// TopicHTTP is the topic under which HTTP reports are journaled.
	TopicHTTP = "api/v1/telemetry"

	topicGateway     = "v1/gateway/telemetry"
	plantTopicPrefix = "client/device/"
)

// FormOfTopic knows the built-in topics. profile is the one under which an
// unknown device is registered, for the forms that name their device.
func FormOfTopic(topic string) (form Form, profile string) {
	switch topic {
	case TopicTelemetry, TopicHTTP:
		return FormTelemetry, ""
	case topicGateway:
		return FormGateway, "default"
	}
	if rest, ok := strings.CutPrefix(topic, plantTopicPrefix); ok {
		kind, _, _ := strings.Cut(rest, "/")
		for _, known := range [...]string{"opticalFiber", "belt", "ambient"} {
			if kind == known {
				return FormPlant, known
			}
		}
	}
	return FormUnknown, ""
}
