package payload

import (
	"math"
	"time"

	"github.com/millrace/millrace/internal/model"
)

// greatestMillis bounds, on both sides of 1970, the times that fit in nanoseconds.
const greatestMillis = math.MaxInt64 / int64(time.Millisecond)

// ParseRequest reads telemetry that a user sends, in the forms and with the casts of a device's.
// A user can be told of a mistake and may write history. So a reading that cannot be stored
// fails the whole, and a ts beside values is epoch milliseconds whatever its size.
func ParseRequest(body string, limits model.Limits, arrived int64) ([]model.Reading, error) {
	p := Parser{fromUser: true}
	result, err := p.Parse(nil, FormTelemetry, body, &Options{Limits: limits, Arrived: arrived, TimeUnit: milliseconds.symbol})
	switch loss := p.notes.firstLoss; {
	case err != nil:
		return nil, err
	case result.BadTime != "":
		return nil, model.Invalidf("%s", result.BadTime)
	case loss != note{}:
		return nil, model.Invalidf("%s %s: mend it or leave it out", excerpt(loss.key), loss.reason)
	}
	return result.Readings, nil
}

// exactTime reads a user's ts.
func (p *Parser) exactTime(ts token) stamp {
	text := p.label(ts)
	number, _ := parseNumber(text)
	millis, isNumber := number.Number()
	date := sentTime{}
	if !isNumber {
		date = readDate(text)
	}
	switch {
	case isNumber && math.Abs(millis) <= float64(greatestMillis):
		return stamp{int64(millis) * milliseconds.nanoseconds, true}
	case date.isTime && date.time > math.MinInt64 && date.time < math.MaxInt64:
		return stamp{date.time, true}
	}
	p.blame(&p.result.BadTime, ts, "is not a time that can be stored: send epoch milliseconds of the years 1678 to 2261")
	return stamp{}
}
