package sheet

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// DateOrder is the order of day, month and year in a date such as 01/02/03.
type DateOrder string

// The orders in use.
const (
	DayMonthYear DateOrder = "dmy"
	MonthDayYear DateOrder = "mdy"
	YearMonthDay DateOrder = "ymd"
)

var (
	errNotATime  = errors.New("is not a time: write it as 2026-01-31 14:30:00")
	errDayOrder  = errors.New("may have the day or the month first: set the date order to dmy or mdy")
	errShortYear = errors.New("has a year of two digits: set the date order to dmy, mdy or ymd")
)

// writtenDate is the three parts of a date, in their order. A month's name has become its number.
type writtenDate struct {
	parts [3]int
	// order is set if the way of writing allows only one.
	order DateOrder
	// dotted dates have the day first wherever they are in use.
	dotted, shortYear bool
}

func splitDate(text string) (date writtenDate, ok bool) {
	count, named := 0, -1
	for part := range strings.FieldsFuncSeq(text, func(letter rune) bool {
		return unicode.IsSpace(letter) || strings.ContainsRune("-/.,年月日", letter)
	}) {
		if count == len(date.parts) {
			return date, false
		}
		if countDigits(part) == len(part) && len(part) <= 4 {
			date.parts[count], _ = strconv.Atoi(part)
		} else if date.parts[count] = monthNamed(part); date.parts[count] == 0 || named >= 0 {
			return date, false
		} else {
			named = count
		}
		count++
	}
	date.dotted, date.shortYear = strings.Contains(text, "."), date.parts[0] < 100 && date.parts[2] < 100
	switch {
	case date.parts[0] >= 100:
		date.order = YearMonthDay
	case named == 0:
		date.order = MonthDayYear
	case named == 1:
		date.order = DayMonthYear
	}
	return date, count == len(date.parts) && named != 2
}

// monthNamed knows English names and their beginnings. It gives 0 for any other.
func monthNamed(name string) int {
	for month := time.January; month <= time.December && len(name) >= 3; month++ {
		if full := month.String(); len(name) <= len(full) && strings.EqualFold(name, full[:len(name)]) {
			return int(month)
		}
	}
	return 0
}

// shows gives the order that only one reading of the numbers allows.
func (d writtenDate) shows() habits {
	switch {
	case d.order != "" || d.shortYear || d.parts[0] > 12 == (d.parts[1] > 12):
		return 0
	case d.parts[0] > 12:
		return dayFirst
	default:
		return monthFirst
	}
}

func orderShownBy(cell string) habits {
	if strings.Count(cell, "/") != 2 && strings.Count(cell, "-") < 2 {
		return 0
	}
	text, _ := splitClock(cell)
	if date, ok := splitDate(text); ok {
		return date.shows()
	}
	return 0
}

// settle finds the date's order. inColumn is asked only if nothing else tells.
func (d writtenDate) settle(chosen DateOrder, inColumn func() habits) (DateOrder, error) {
	switch {
	case d.order != "":
		return d.order, nil
	case chosen != "":
		return chosen, nil
	case d.dotted, d.parts[0] == d.parts[1] && !d.shortYear:
		return DayMonthYear, nil
	case d.shortYear:
		return "", errShortYear
	}
	shown := d.shows()
	if shown == 0 {
		shown = inColumn() & anyOrder
	}
	switch shown {
	case dayFirst:
		return DayMonthYear, nil
	case monthFirst:
		return MonthDayYear, nil
	}
	return "", errDayOrder
}

// midnight gives the start of the date, as if in UTC.
func (d writtenDate) midnight(order DateOrder) (time.Time, error) {
	day, month, year := d.parts[0], d.parts[1], d.parts[2]
	switch order {
	case MonthDayYear:
		day, month = month, day
	case YearMonthDay:
		day, year = year, day
	}
	if d.shortYear {
		year = 1970 + (year+30)%100
	}
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if date.Day() != day || int(date.Month()) != month {
		return date, fmt.Errorf("is no day of the calendar in the order %s: mend it, or set another date order", order)
	}
	return date, nil
}
