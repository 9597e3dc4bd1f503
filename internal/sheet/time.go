package sheet

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A zone's name must mean the same on every host.

	"github.com/millrace/millrace/internal/model"
)

// ErrNoZone is in the error for a local time that was read without a zone.
var ErrNoZone = errors.New("has no offset from UTC: set the time zone, such as Europe/Berlin or UTC")

var errRange = errors.New("is not between the years 1970 and 2261")

// ParseZone takes a name such as Europe/Berlin, or an offset such as +08:00.
func ParseZone(name string) (*time.Location, error) {
	if fixed, err := time.Parse("-07:00", name); err == nil {
		_, offset := fixed.Zone()
		return time.FixedZone(name, offset), nil
	}
	// "Local" would be one zone for a command and another for its server.
	if zone, err := time.LoadLocation(name); err == nil && name != "" && name != "Local" {
		return zone, nil
	}
	return nil, model.Invalidf("time zone %s is unknown: use a name such as Europe/Berlin or UTC, or an offset such as +08:00", excerpt(name))
}

// ParseTime reads a time that stands alone, in any form that a cell may have.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	moment, err := parseTime(strings.TrimSpace(text), Options{Zone: zone}, func() habits { return 0 })
	if errors.Is(err, errDayOrder) || errors.Is(err, errShortYear) {
		err = errNotATime // there is no order to set
	}
	if err != nil {
		return moment, model.Invalidf("%s %v", excerpt(text), err)
	}
	return moment, nil
}

// Time reads a date with or without a time of day, a Unix time or a spreadsheet's
// count of days. If the time of day has a column of its own, that is clock; else clock is -1.
func (row Row) Time(column, clock int) (time.Time, error) {
	text := row.Text(column)
	if clock >= 0 {
		text += " " + row.Text(clock)
	}
	moment, err := parseTime(text, row.reader.options, func() habits { return row.reader.evidence().columns[column] })
	if err == nil && clock >= 0 && row.Empty(clock) {
		err = errors.New("has no time of day")
	}
	if err != nil {
		return moment, row.blame(column, text, err)
	}
	return moment, nil
}

func parseTime(text string, options Options, inColumn func() habits) (moment time.Time, err error) {
	if number, ok := parseNumber(strings.Replace(text, ",", ".", 1), '.').Number(); ok {
		moment, err = countedTime(text, number, options.Zone)
	} else {
		moment, err = writtenTime(text, options, inColumn)
	}
	if err == nil && (moment.Unix() < 0 || moment.UTC().Year() > 2261) {
		err = errRange
	}
	return moment, err
}

func writtenTime(text string, options Options, inColumn func() habits) (time.Time, error) {
	dateText, clockText := splitClock(text)
	date, isDate := splitDate(dateText)
	clock, zoned, isClock := parseClock(clockText)
	if !isDate || !isClock {
		return time.Time{}, errNotATime
	}
	order, err := date.settle(options.DateOrder, inColumn)
	if err != nil {
		return time.Time{}, err
	}
	midnight, err := date.midnight(order)
	if err != nil || zoned {
		return midnight.Add(clock), err
	}
	return inZone(midnight.Add(clock), options.Zone)
}

func splitClock(text string) (date, clock string) {
	colon := strings.IndexByte(text, ':')
	if colon < 0 {
		return text, ""
	}
	date = strings.TrimRight(text[:colon], "0123456789")
	return strings.TrimRight(date, " Tt"), text[len(date):]
}

var clockNoise = strings.NewReplacer(" ", "", "\u202f", "", "\u00a0", "", "UTC+", "+", "UTC-", "-", "GMT+", "+", "GMT-", "-", "UTC", "Z", "GMT", "Z")

// offsetLayouts go by their length.
var offsetLayouts = map[int]string{1: "Z07", 3: "Z07", 5: "Z0700", 6: "Z07:00"}

// parseClock gives the time since midnight: since that of UTC, if the text has an offset.
func parseClock(text string) (since time.Duration, zoned, ok bool) {
	if text == "" {
		return 0, false, true
	}
	if text = strings.ToUpper(text); strings.ContainsAny(text, " UG\u202f\u00a0") {
		text = clockNoise.Replace(text)
	}
	local, offsetLayout := text, ""
	if i := strings.IndexAny(text, "Z+-"); i >= 0 {
		local, offsetLayout, zoned = text[:i], offsetLayouts[len(text)-i], true
	}
	layout := "15:04"
	if strings.Count(local, ":") == 2 {
		layout = "15:04:05"
	}
	if strings.HasSuffix(local, "M") {
		layout = "3" + layout[2:] + "PM"
	}
	clock, err := time.ParseInLocation(layout+offsetLayout, text, time.UTC)
	return clock.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)), zoned, err == nil
}

// inZone finds the one moment at which the clocks of zone show what wall does in UTC.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	if zone == nil {
		return wall, ErrNoZone
	}
	offsetAt := func(moment time.Time) time.Duration {
		_, seconds := moment.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	before, after := offsetAt(wall.Add(-24*time.Hour)), offsetAt(wall.Add(24*time.Hour))
	first, second := wall.Add(-before), wall.Add(-after)
	if before == after {
		return first, nil
	}
	switch firstFits, secondFits := offsetAt(first) == before, offsetAt(second) == after; {
	case firstFits && secondFits:
		return wall, fmt.Errorf("occurs twice in %s, as the clocks go back: add its offset, %s or %s", zone, first.In(zone).Format("-07:00"), second.In(zone).Format("-07:00"))
	case firstFits:
		return first, nil
	case secondFits:
		return second, nil
	}
	return wall, fmt.Errorf("never occurs in %s, as the clocks go forward: mend it, or set the time zone to the fixed offset %s", zone, wall.Add(-24*time.Hour).In(zone).Format("-07:00"))
}

// countedTime tells what is counted by the size of the number.
func countedTime(text string, number float64, zone *time.Location) (time.Time, error) {
	// Spreadsheets count days, and have 1970 begin on day 25,569 and 2100 on day 73,051.
	const day1970, day2100, earliestUnix = 25_569, 73_051, 1e8
	whole, fraction, _ := strings.Cut(strings.Replace(text, ",", ".", 1), ".")
	switch {
	case strings.ContainsAny(text, "eE"):
		return time.Time{}, errors.New("has lost digits in a spreadsheet: format the column as a number without decimals, and save again")
	case isCompactDate(whole):
		return time.Time{}, errors.New("may be a date or a Unix time: write it like 2026-01-31 14:30")
	case number >= earliestUnix:
		return unixTime(whole, fraction)
	case number < day1970 || number >= day2100:
		return time.Time{}, errNotATime
	}
	precision := time.Millisecond
	if len(fraction) < 9 { // too few to tell milliseconds
		precision = time.Second
	}
	return inZone(time.UnixMilli(int64(math.Round((number-day1970)*86_400_000))).Round(precision), zone)
}

// isCompactDate knows 202601311430 and 2026013114. As Unix times, the first lies in 1976, and the second counts only while it lies ahead.
func isCompactDate(digits string) bool {
	const layout = "200601021504"
	seconds, _ := strconv.ParseInt(digits, 10, 64)
	if len(digits) != len(layout) && (len(digits) != len(layout)-2 || seconds < time.Now().AddDate(0, 0, 1).Unix()) {
		return false
	}
	date, err := time.Parse(layout[:len(digits)], digits)
	return err == nil && date.Year() >= 1970 && date.Year() < 2100
}

// unixTime works on the digits, as a double is too coarse for nanoseconds. Up to
// 11 of them are seconds, and each three more make the next smaller unit.
func unixTime(whole, fraction string) (time.Time, error) {
	decimals := max(0, 9-max(0, len(whole)-9)/3*3)
	nanoseconds, err := strconv.ParseInt(whole+(fraction + "000000000")[:decimals], 10, 64)
	if err != nil {
		return time.Time{}, errRange
	}
	return time.Unix(0, nanoseconds), nil
}
