// Package payload turns the bytes of a report into readings. docs/payloads.md
// states the forms and rules.
package payload

import (
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/topic"
)

// Form is the shape that a payload is expected to have.
type Form uint8

// The topic decides the form.
const (
	FormUnknown           Form = iota
	FormTelemetry              // {"rpm":1}, {"ts":...,"values":{...}}, or an array of those
	FormPlant                  // {"deviceCode":"A","data":...}
	FormGateway                // {"A":[...],"B":[...]}
	FormAttributes             // {"firmware":"1.2"}
	FormGatewayAttributes      // {"A":{...},"B":{...}}
	FormProtobuf               // known by its topic, but not read
)

// HasAttributes tells whether the form's values are client attributes, and not readings.
func (f Form) HasAttributes() bool { return f == FormAttributes || f == FormGatewayAttributes }

// OfGateway tells whether the form belongs to ThingsBoard's gateway API.
func (f Form) OfGateway() bool { return f == FormGateway || f == FormGatewayAttributes }

// NamesDevice tells whether the payload says which device it is about.
func (f Form) NamesDevice() bool { return f == FormPlant || f.OfGateway() }

const (
	// TopicTelemetry is where a device reports for itself over MQTT.
	TopicTelemetry = "v1/devices/me/telemetry"
	// TopicHTTP is the topic under which HTTP reports are journaled.
	TopicHTTP = "api/v1/telemetry"
	// TopicAttributes is where a device publishes its client attributes over MQTT.
	TopicAttributes = "v1/devices/me/attributes"
	// TopicHTTPAttributes is the topic under which those sent over HTTP are journaled.
	TopicHTTPAttributes = "api/v1/attributes"

	topicGateway           = "v1/gateway/telemetry"
	topicGatewayAttributes = "v1/gateway/attributes"
	plantTopicPrefix       = "client/device/"
)

// FormOfTopic knows the built-in topics. profile is the one under which an
// unknown device is registered, for the forms that name their device.
func FormOfTopic(topic string) (form Form, profile string) {
	switch topic {
	case TopicTelemetry, TopicHTTP, "v2/t", "v2/t/j":
		return FormTelemetry, ""
	case topicGateway:
		return FormGateway, "default"
	case TopicAttributes, TopicHTTPAttributes, "v2/a", "v2/a/j":
		return FormAttributes, ""
	case topicGatewayAttributes:
		return FormGatewayAttributes, "default"
	case "v2/t/p", "v2/a/p":
		return FormProtobuf, ""
	}
	if rest, ok := strings.CutPrefix(topic, plantTopicPrefix); ok {
		kind, _, _ := strings.Cut(rest, "/")
		for _, known := range [...]string{"opticalFiber", "belt", "ambient"} {
			if kind == known {
				return FormPlant, known
			}
		}
	}
	if hasAnyPrefix(topic, "v2/a/req/p/", "v2/r/req/p/", "v2/r/res/p/") {
		return FormProtobuf, ""
	}
	return FormUnknown, ""
}

// FormOfOwnTopic gives the form that a profile's own filters give a topic. They
// claim none that has a meaning already, so that even # leaves the rest of the API working.
func FormOfOwnTopic(filters *model.MQTTSettings, name string) Form {
	var form Form
	switch {
	case filters.AttributesTopic != "" && topic.Matches(filters.AttributesTopic, name):
		form = FormAttributes
	case filters.TelemetryTopic != "" && topic.Matches(filters.TelemetryTopic, name):
		form = FormTelemetry
	default:
		return FormUnknown
	}
	if builtIn, _ := FormOfTopic(name); builtIn != FormUnknown || isRequestTopic(name) {
		return FormUnknown
	}
	return form
}

// isRequestTopic knows the topics of ThingsBoard's API that carry no reports.
func isRequestTopic(topic string) bool {
	return topic == "v1/devices/me/claim" || hasAnyPrefix(topic,
		"v1/gateway/", "v1/devices/me/rpc/", "v1/devices/me/attributes/request/", "v2/a/req/", "v2/r/", "v2/fw/", "v2/sw/", "/provision/")
}

func hasAnyPrefix(topic string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(topic, prefix) })
}
