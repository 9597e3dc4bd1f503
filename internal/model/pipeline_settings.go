package model

import (
	"strings"
	"time"
)

// PipelineSettings is how the stages treat the reports of one device profile.
// The zero value holds the defaults.
type PipelineSettings struct {
	Topics            []string               `json:"topics,omitempty" doc:"MQTT topic filters that carry plant payloads for this profile, besides the built-in plant topics."`
	PointMember       string                 `json:"pointMember,omitempty" doc:"Member of a data element that names its point. Default: point."`
	TimeUnit          string                 `json:"timeUnit,omitempty" doc:"Unit of numeric times: s, ms, us or ns. Default: told by size."`
	RejectBrokenClock bool                   `json:"rejectBrokenClock,omitempty" doc:"Reject a report dated before 2000 or over a day ahead, in place of giving it the arrival time."`
	NoRegistration    bool                   `json:"noRegistration,omitempty" doc:"Fail reports with an unknown device code, in place of registering the device."`
	Keys              map[string]KeySettings `json:"keys,omitempty" doc:"By key as sent. A name ending in .* covers every point of a key."`
	LimitMs           *int64                 `json:"limitMs,omitempty" doc:"Least time between two realtime passes of one device. Default 100; 0 turns the limit off."`
	LimitAlarms       bool                   `json:"limitAlarms,omitempty" doc:"Put alarm rules under that limit too. They may then miss a spike."`
	Influx            *InfluxSettings        `json:"influx,omitempty" doc:"A second copy of the readings in InfluxDB, in a layout of your choice."`
}

// KeySettings declares one key of a profile.
type KeySettings struct {
	Type   string   `json:"type,omitempty" doc:"number, integer, boolean or string."`
	Min    *float64 `json:"min,omitempty" doc:"Least valid value, before scaling."`
	Max    *float64 `json:"max,omitempty" doc:"Greatest valid value, before scaling."`
	Rename string   `json:"rename,omitempty" doc:"Key to store under. Points keep their suffix."`
	Scale  *float64 `json:"scale,omitempty" doc:"Stored value = value × scale + offset."`
	Offset float64  `json:"offset,omitempty"`
}

// InfluxSettings lays out a copy of a profile's readings, for panels that exist already.
type InfluxSettings struct {
	Measurement string                 `json:"measurement" doc:"Any but telemetry, which holds the history."`
	Tags        map[string]string      `json:"tags,omitempty" doc:"By tag name: ${device}, ${label}, ${profile}, ${point} or a constant."`
	Fields      map[string]InfluxField `json:"fields,omitempty" doc:"The keys to copy, as stored. A name ending in .* covers every point of a key. Default: all."`
}

// InfluxField is the field that a key is copied to.
type InfluxField struct {
	Name string `json:"name,omitempty" doc:"Default: the key."`
	Type string `json:"type,omitempty" doc:"number, integer, boolean or string. Default: the value's own, with integers as number."`
}

// HistoryMeasurement is where InfluxDB holds the history. No profile may write to it.
const HistoryMeasurement = "telemetry"

// The tag values that stand for something.
const (
	TagDevice  = "${device}"
	TagLabel   = "${label}"
	TagProfile = "${profile}"
	TagPoint   = "${point}"
)

// The types that a profile can declare for a key.
const (
	TypeNumber  = "number"
	TypeInteger = "integer"
	TypeBoolean = "boolean"
	TypeString  = "string"
)

const defaultLimit = 100 * time.Millisecond

// Limit is the per-device interval; zero means no limit.
func (s *PipelineSettings) Limit() time.Duration {
	if s.LimitMs == nil {
		return defaultLimit
	}
	return time.Duration(*s.LimitMs) * time.Millisecond
}

// Key finds the declaration that covers key. For one that ends in ".*", point
// is the part of key that the star stood for, with its dot.
func (s *PipelineSettings) Key(key string) (declared KeySettings, point string, ok bool) {
	return covering(s.Keys, key)
}

// Field finds the field that covers key, as PipelineSettings.Key does.
func (s *InfluxSettings) Field(key string) (field InfluxField, point string, ok bool) {
	return covering(s.Fields, key)
}

func covering[T any](declarations map[string]T, key string) (declared T, point string, ok bool) {
	if declared, ok = declarations[key]; ok {
		return declared, "", true
	}
	for dot := strings.LastIndexByte(key, '.'); dot > 0; dot = strings.LastIndexByte(key[:dot], '.') {
		if declared, ok = declarations[key[:dot]+".*"]; ok {
			return declared, key[dot:], true
		}
	}
	return declared, "", false
}
