package alarms

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/sheet"
)

const (
	dayMs = 24 * 60 * 60 * 1000
	// maxSchedules bounds how many schedules from attributes a rule keeps parsed.
	maxSchedules = 4096
)

// window is a part of a day, in milliseconds as a clock on the wall shows them. If it ends before it starts, it wraps midnight.
type window struct {
	StartsOn int64 `json:"startsOn"`
	EndsOn   int64 `json:"endsOn"`
}

// week has a window for each time.Weekday. The zero window is empty.
type week struct {
	zone *time.Location
	days [7]window
}

// covers is always true of a nil week.
func (w *week) covers(unixNanos int64) bool {
	if w == nil {
		return true
	}
	local := time.Unix(0, unixNanos).In(w.zone)
	hour, minute, second := local.Clock()
	day, at := w.days[local.Weekday()], int64(((hour*60+minute)*60+second)*1000+local.Nanosecond()/1e6)
	if day.StartsOn > day.EndsOn {
		return at >= day.StartsOn || at < day.EndsOn
	}
	return at >= day.StartsOn && at < day.EndsOn
}

// compileSchedule gives nil for any time.
func (set *ruleSet) compileSchedule(r *rule, d *scheduleDefinition, path string) (func(int64) bool, error) {
	current, err := set.dynamic(r, d.DynamicValue, path+".dynamicValue")
	if err != nil {
		return nil, err
	}
	fixed, err := d.week(path)
	switch {
	case err != nil || current == nil && fixed == nil:
		return nil, err
	case current != nil:
		return (&weeks{written: d, fallback: fixed, current: current, parsed: map[model.Value]*week{}}).covers, nil
	case fixed.days == [7]window{}:
		return nil, model.Invalidf("%s has no day in daysOfWeek and none enabled in items, so the rule would never hold", path)
	default:
		return fixed.covers, nil
	}
}

func (d *scheduleDefinition) week(path string) (*week, error) {
	w := &week{}
	switch d.Type {
	case "", "ANY_TIME":
		return nil, nil
	case "SPECIFIC_TIME":
		for _, day := range d.DaysOfWeek {
			if err := w.open(day, d.window, path, "daysOfWeek"); err != nil {
				return nil, err
			}
		}
	case "CUSTOM":
		for i, item := range d.Items {
			if !item.Enabled {
				continue
			}
			if err := w.open(item.DayOfWeek, item.window, fmt.Sprintf("%s.items[%d]", path, i), "dayOfWeek"); err != nil {
				return nil, err
			}
		}
	default:
		return nil, model.Invalidf("%s.type is %.40q: it must be ANY_TIME, SPECIFIC_TIME or CUSTOM", path, d.Type)
	}
	var err error
	if w.zone, err = sheet.ParseZone(d.Timezone); err != nil {
		return nil, model.Invalidf("%s.timezone: %v", path, err)
	}
	return w, nil
}

func (w *week) open(day int, hours window, path, dayMember string) error {
	if hours.EndsOn == 0 {
		hours.EndsOn = dayMs
	}
	switch {
	case day < 1 || day > 7:
		return model.Invalidf("%s.%s has %d: days are 1 (Monday) to 7", path, dayMember, day)
	case hours.StartsOn < 0 || hours.StartsOn >= dayMs:
		return model.Invalidf("%s.startsOn must be 0 to %d, in milliseconds after midnight", path, dayMs-1)
	case hours.EndsOn < 0 || hours.EndsOn > dayMs || hours.EndsOn == hours.StartsOn:
		return model.Invalidf("%s.endsOn must be 0 to %d, in milliseconds after midnight, and differ from startsOn", path, dayMs)
	case w.days[day%7] != window{} && w.days[day%7] != hours:
		return model.Invalidf("%s.%s has %d again: a day has one window", path, dayMember, day)
	}
	w.days[day%7] = hours
	return nil
}

// weeks is a schedule that an attribute holds as JSON. The written one supplies a type or zone that it lacks.
type weeks struct {
	written  *scheduleDefinition
	fallback *week
	current  source
	parsed   map[model.Value]*week
}

func (s *weeks) covers(unixNanos int64) bool {
	value := s.current()
	w, known := s.parsed[value]
	if !known {
		if len(s.parsed) == maxSchedules {
			clear(s.parsed)
		}
		w = s.parse(value.String())
		s.parsed[value.Clone()] = w
	}
	return w.covers(unixNanos)
}

func (s *weeks) parse(text string) *week {
	d := scheduleDefinition{Type: s.written.Type, Timezone: s.written.Timezone}
	if json.Unmarshal([]byte(text), &d) == nil {
		// Other JSON would pass for a schedule without days, and switch the rule off.
		if w, err := d.week(""); err == nil && (w == nil || d.DaysOfWeek != nil || d.Items != nil) {
			return w
		}
	}
	return s.fallback
}
