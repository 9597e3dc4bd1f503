package telemetry

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestCalendarBucketsEndAtLocalMidnight(t *testing.T) {
	for _, c := range []struct{ intervalType, zone, bounds string }{
		{"WEEK", "UTC", "2026-01-01T10:00Z 2026-01-04T00:00Z 2026-01-11T00:00Z 2026-01-12T00:00Z"},
		{"WEEK_ISO", "Asia/Shanghai", "2026-01-04T23:00+08:00 2026-01-05T00:00+08:00 2026-01-12T00:00+08:00"},
		{"WEEK_ISO", "Europe/Berlin", "2026-03-23T00:00+01:00 2026-03-30T00:00+02:00 2026-03-31T00:00+02:00"},
		// That Sunday had no midnight.
		{"WEEK", "America/Sao_Paulo", "2018-11-01T00:00-03:00 2018-11-04T01:00-02:00 2018-11-11T00:00-02:00"},
		{"MONTH", "GMT+8", "2028-01-31T12:00+08:00 2028-02-01T00:00+08:00 2028-03-01T00:00+08:00 2028-03-02T00:00+08:00"},
		{"QUARTER", "-03:30", "2026-08-31T00:00-03:30 2026-10-01T00:00-03:30 2027-01-01T00:00-03:30 2027-02-01T00:00-03:30"},
	} {
		var want []int64
		for text := range strings.FieldsSeq(c.bounds) {
			bound, err := time.Parse("2006-01-02T15:04Z07:00", text)
			if err != nil {
				t.Fatal(err)
			}
			want = append(want, bound.UnixMilli())
		}
		got, err := bucketBounds(Query{StartTs: want[0], EndTs: want[len(want)-1], IntervalType: c.intervalType, TimeZone: c.zone})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s in %s: bounds %v, %v; want %v", c.intervalType, c.zone, got, err, want)
		}
	}
}

func TestAbsentOrUnknownZoneIsTheServers(t *testing.T) {
	for _, name := range []string{"", "Mars/Olympus", "../zone", "+99:00"} {
		if got := findZone(name); got != time.Local {
			t.Errorf("findZone(%q) = %v", name, got)
		}
	}
}
