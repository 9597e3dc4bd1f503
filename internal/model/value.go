// Package model holds the types that every layer shares. It does no I/O.
package model

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

// Kind is the type of a Value. The numbers are part of stored formats.
type Kind uint8

// The kinds are ThingsBoard's five data types.
const (
	KindNone Kind = iota
	KindBool
	KindInt
	KindFloat
	KindString
	KindJSON
)

// Value is one typed datum. Values compare with ==.
type Value struct {
	text string
	bits uint64
	kind Kind
}

// Bool makes a boolean value.
func Bool(v bool) Value {
	if v {
		return Value{kind: KindBool, bits: 1}
	}
	return Value{kind: KindBool}
}

// Int makes an exact 64-bit integer value.
func Int(v int64) Value { return Value{kind: KindInt, bits: uint64(v)} }

// Float makes a double value; v must be finite.
func Float(v float64) Value { return Value{kind: KindFloat, bits: math.Float64bits(v)} }

// String makes a text value.
func String(v string) Value { return Value{kind: KindString, text: v} }

// JSON makes a value from a valid JSON object or array.
func JSON(v string) Value { return Value{kind: KindJSON, text: v} }

// Kind is KindNone for the zero Value.
func (v Value) Kind() Kind { return v.kind }

// Bool is meaningful for KindBool.
func (v Value) Bool() bool { return v.bits != 0 }

// Int is meaningful for KindInt.
func (v Value) Int() int64 { return int64(v.bits) }

// Float is meaningful for KindFloat.
func (v Value) Float() float64 { return math.Float64frombits(v.bits) }

// Number gives the value as thresholds and aggregates count it: digits kept
// as text, such as "21.50", are a number too.
func (v Value) Number() (float64, bool) {
	switch v.kind {
	case KindInt:
		return float64(v.Int()), true
	case KindFloat:
		return v.Float(), true
	case KindString:
		return parseDecimal(v.text)
	default:
		return 0, false
	}
}

func parseDecimal(text string) (float64, bool) {
	// ParseFloat alone would also take "NaN", "Inf" and hexadecimal.
	if text == "" || strings.Trim(text, "0123456789+-.eE") != "" {
		return 0, false
	}
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil
}

// String gives the value as plain text, without quotes. A whole double keeps its ".0".
func (v Value) String() string {
	switch v.kind {
	case KindBool:
		return strconv.FormatBool(v.Bool())
	case KindInt:
		return strconv.FormatInt(v.Int(), 10)
	case KindFloat:
		return formatFloat(v.Float())
	default:
		return v.text
	}
}

func formatFloat(number float64) string {
	if size := math.Abs(number); size != 0 && (size < 1e-6 || size >= 1e21) {
		return strconv.FormatFloat(number, 'e', -1, 64)
	}
	text := strconv.FormatFloat(number, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

// MarshalJSON writes the value as its native JSON type.
func (v Value) MarshalJSON() ([]byte, error) {
	switch v.kind {
	case KindNone:
		return []byte("null"), nil
	case KindString:
		return json.Marshal(v.text)
	default:
		return []byte(v.String()), nil
	}
}

// Clone detaches the value from the buffer that its text points into.
func (v Value) Clone() Value {
	v.text = strings.Clone(v.text)
	return v
}
