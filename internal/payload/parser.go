package payload

import (
	"errors"

	"github.com/millrace/millrace/internal/model"
)

// Options are what a report is parsed under.
type Options struct {
	Limits  model.Limits
	Arrived int64 // Unix nanoseconds
	// PointMember and TimeUnit are the profile's; empty means the default.
	PointMember, TimeUnit string
}

// Result is what a payload held. Its strings may point into the payload.
type Result struct {
	Readings    []model.Reading
	Code        string
	Notes       []string
	BadTime     string
	BrokenClock string
}

// Parser holds scratch space. The zero value works, for one goroutine at a time.
type Parser struct{}

// Parse appends the readings of payload to dst.
func (p *Parser) Parse(dst []model.Reading, form Form, payload string, options *Options) (Result, error) {
	return Result{Readings: dst}, errors.ErrUnsupported
}

// Part is the share of a message that is about one device.
type Part struct{ Code, Payload string }

// Split appends one Part for each device that the message names.
func Split(dst []Part, form Form, payload string, limits model.Limits) []Part {
	return append(dst, Part{Payload: payload})
}
