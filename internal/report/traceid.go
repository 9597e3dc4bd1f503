package report

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"
)

// TraceID names one report. Arrival times rise strictly within a lane, so the
// pair is unique, ids sort by time, and an id says where its report is.
type TraceID struct {
	Arrived int64 // Unix nanoseconds
	Lane    uint16
}

// TraceIDLen is the length of a trace id as text.
const TraceIDLen = 32

// AppendText appends 32 hex digits: 16 of time, 4 of lane and 12 of a check
// that keeps a mistyped id from naming another report.
func (id TraceID) AppendText(text []byte) ([]byte, error) {
	check := (uint64(id.Arrived) ^ uint64(id.Lane)<<48) * 0x9e3779b97f4a7c15
	check = (check ^ check>>32) * 0xbf58476d1ce4e5b9
	var raw [TraceIDLen / 2]byte
	binary.BigEndian.PutUint64(raw[:], uint64(id.Arrived))
	binary.BigEndian.PutUint64(raw[8:], uint64(id.Lane)<<48|check>>16)
	return hex.AppendEncode(text, raw[:]), nil
}

// MarshalText writes the id as AppendText does.
func (id TraceID) MarshalText() ([]byte, error) { return id.AppendText(make([]byte, 0, TraceIDLen)) }

// UnmarshalText reads the id as ParseTraceID does.
func (id *TraceID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseTraceID(string(text))
	return err
}

func (id TraceID) String() string {
	text, _ := id.MarshalText()
	return string(text)
}

// Before orders ids as their text sorts.
func (id TraceID) Before(other TraceID) bool {
	return id.Arrived < other.Arrived || id.Arrived == other.Arrived && id.Lane < other.Lane
}

// ParseTraceID reads an id, in either letter case.
func ParseTraceID(text string) (TraceID, error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(text) != TraceIDLen {
		return TraceID{}, &TraceIDError{Text: text}
	}
	id := TraceID{Arrived: int64(binary.BigEndian.Uint64(raw)), Lane: binary.BigEndian.Uint16(raw[8:])}
	if !strings.EqualFold(id.String(), text) {
		return TraceID{}, &TraceIDError{Text: text, WellFormed: true}
	}
	return id, nil
}

// TraceIDError reports text that names no report.
type TraceIDError struct {
	Text string
	// WellFormed is set for 32 hex digits that fail the check.
	WellFormed bool
}

func (e *TraceIDError) Error() string {
	if e.WellFormed {
		return fmt.Sprintf("no report has the trace id %s: check it for a typing error", e.Text)
	}
	return fmt.Sprintf("%.64q is not a trace id, which is %d hex digits", e.Text, TraceIDLen)
}
