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
	if declared, ok = s.Keys[key]; ok {
		return declared, "", true
	}
	for dot := strings.LastIndexByte(key, '.'); dot > 0; dot = strings.LastIndexByte(key[:dot], '.') {
		if declared, ok = s.Keys[key[:dot]+".*"]; ok {
			return declared, key[dot:], true
		}
	}
	return KeySettings{}, "", false
}
