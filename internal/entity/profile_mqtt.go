package entity

import (
	"encoding/json"
	"errors"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/topic"
)

const transportMember = "profileData.transportConfiguration"

// mqttConfiguration is the part of an MQTT profile's transportConfiguration that has an effect.
type mqttConfiguration struct {
	Telemetry  string `json:"deviceTelemetryTopic"`
	Attributes string `json:"deviceAttributesTopic"`
	Subscribe  string `json:"deviceAttributesSubscribeTopic"`
	Payload    struct {
		Type string `json:"transportPayloadType"`
	} `json:"transportPayloadTypeConfiguration"`
}

// mqttSettings gives the zero value for a profile of another transport, and with an error.
func (p *Profile) mqttSettings() (model.MQTTSettings, error) {
	document := members(p.ProfileData)["transportConfiguration"]
	if isNull(document) || p.TransportType != "MQTT" && string(members(document)["type"]) != `"MQTT"` {
		return model.MQTTSettings{}, nil
	}
	var c mqttConfiguration
	if err := json.Unmarshal(document, &c); err != nil {
		if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field != "" {
			return model.MQTTSettings{}, model.Invalidf("%s.%s cannot be a JSON %s", transportMember, mistyped.Field, mistyped.Value)
		}
		return model.MQTTSettings{}, model.Invalidf("%s must be a JSON object", transportMember)
	}
	if err := c.check(); err != nil {
		return model.MQTTSettings{}, model.Invalidf("%s.%v", transportMember, err)
	}
	return model.MQTTSettings{
		TelemetryTopic: c.Telemetry, AttributesTopic: c.Attributes, AttributesSubscribeTopic: c.Subscribe, Protobuf: c.Payload.Type == "PROTOBUF",
	}, nil
}

func (c *mqttConfiguration) check() error {
	if c.Telemetry != "" && c.Telemetry == c.Attributes {
		return errors.New("deviceTelemetryTopic is the same as deviceAttributesTopic: change one")
	}
	return checkFields(
		field{"deviceTelemetryTopic", optional(c.Telemetry), checkOwnFilter},
		field{"deviceAttributesTopic", optional(c.Attributes), checkOwnFilter},
		field{"deviceAttributesSubscribeTopic", optional(c.Subscribe), checkOwnFilter},
		field{"transportPayloadTypeConfiguration.transportPayloadType", optional(c.Payload.Type), oneOf("JSON", "PROTOBUF")},
	)
}

func checkOwnFilter(filter string) error {
	if err := CheckName(filter); err != nil {
		return err
	}
	return topic.CheckFilter(filter)
}
