package telemetry

import (
	"math"
	"strings"
	"time"
	_ "time/tzdata" // Calendar buckets must not depend on the host's zone files.

	"github.com/millrace/millrace/internal/model"
)

// MaxBuckets is the most buckets that a range may be cut into.
const MaxBuckets = 10_000

// calendars give, for a date, the first day of the period after the one it is in.
var calendars = map[string]func(date time.Time) time.Time{
	"WEEK":     func(date time.Time) time.Time { return date.AddDate(0, 0, 7-int(date.Weekday())) },
	"WEEK_ISO": func(date time.Time) time.Time { return date.AddDate(0, 0, 7-(int(date.Weekday())+6)%7) },
	"MONTH":    func(date time.Time) time.Time { return date.AddDate(0, 1, 1-date.Day()) },
	"QUARTER":  func(date time.Time) time.Time { return date.AddDate(0, 3-(int(date.Month())-1)%3, 1-date.Day()) },
}

// bucketBounds cuts the query's range into buckets [bounds[i], bounds[i+1]),
// anchored at its start. It returns nil if the query names no interval.
func bucketBounds(query Query) ([]int64, error) {
	length, err := bucketLength(query)
	if length == nil {
		return nil, err
	}
	start, end := query.StartTs, query.EndTs
	if end < start {
		return nil, model.Invalidf("endTs %d is before startTs %d: swap them", end, start)
	}
	if end == start && end < math.MaxInt64 {
		end++
	}
	bounds := []int64{start}
	for start < end {
		if len(bounds) > MaxBuckets {
			return nil, model.Invalidf("the range makes over %d buckets: raise interval or shorten the range", MaxBuckets)
		}
		start += int64(min(length(start), distance(start, end)))
		bounds = append(bounds, start)
	}
	return bounds, nil
}

// bucketLength returns a function from a bucket's start to its uncut length, or nil.
func bucketLength(query Query) (func(start int64) uint64, error) {
	if nextPeriod := calendars[query.IntervalType]; nextPeriod != nil {
		zone := findZone(query.TimeZone)
		return func(start int64) uint64 {
			from := time.UnixMilli(start).In(zone)
			date := time.Date(from.Year(), from.Month(), from.Day(), 0, 0, 0, 0, time.UTC)
			return uint64(StartOfDay(nextPeriod(date), zone).Sub(from).Milliseconds())
		}, nil
	}
	switch {
	case query.IntervalType != "" && query.IntervalType != "MILLISECONDS":
		return nil, model.Invalidf("intervalType %q is unknown: use MILLISECONDS, WEEK, WEEK_ISO, MONTH or QUARTER", query.IntervalType)
	case query.Interval < 0:
		return nil, model.Invalidf("interval must be 0 or more milliseconds, not %d", query.Interval)
	case query.Interval == 0:
		return nil, nil
	default:
		return func(int64) uint64 { return uint64(query.Interval) }, nil
	}
}

// StartOfDay gives the first moment of a date in a zone.
func StartOfDay(date time.Time, zone *time.Location) time.Time {
	start := time.Date(date.Year(), date.Month(), date.Day(), 0, 0, 0, 0, zone)
	if start.Day() != date.Day() {
		// Summer time skipped midnight: the day begins when the clocks change.
		_, start = start.ZoneBounds()
	}
	return start
}

// findZone takes what Java does: a name such as Asia/Shanghai, or an offset such as GMT+08:00.
func findZone(name string) *time.Location {
	if zone, err := time.LoadLocation(name); name != "" && err == nil {
		return zone
	}
	offset := strings.TrimPrefix(strings.TrimPrefix(name, "GMT"), "UTC")
	if len(offset) == len("+8") {
		offset = offset[:1] + "0" + offset[1:]
	}
	for _, layout := range []string{"Z07:00", "Z0700", "Z07"} {
		if parsed, err := time.Parse(layout, offset); err == nil {
			_, seconds := parsed.Zone()
			return time.FixedZone(name, seconds)
		}
	}
	return time.Local
}

// distance is to - from, which may not fit an int64.
func distance(from, to int64) uint64 { return uint64(to) - uint64(from) }

func midpoint(from, to int64) int64 { return from + int64(distance(from, to)/2) }
