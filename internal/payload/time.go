package payload

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/model"
)

const (
	earliestTime = 946_684_800 * int64(time.Second) // the start of 2000
	greatestLead = int64(24 * time.Hour)
)

type timeUnit struct {
	symbol, name string
	nanoseconds  int64
}

// timeUnits runs from the largest down, a factor of 1,000 apart.
var timeUnits = [...]timeUnit{
	{"s", "seconds", 1e9}, {"ms", "milliseconds", 1e6}, {"us", "microseconds", 1e3}, {"ns", "nanoseconds", 1},
}

var seconds, milliseconds = &timeUnits[0], &timeUnits[1]

// sentTime is what a ts member says.
type sentTime struct {
	isTime   bool
	time     int64     // Unix nanoseconds, saturated
	unit     *timeUnit // nil for a date in words
	declared bool      // the unit is the profile's
}

func readTime(text, declaredUnit string) sentTime {
	number, _ := parseNumber(text)
	size, ok := number.Number()
	if !ok {
		return readDate(text)
	}
	sent := sentTime{isTime: true}
	sent.unit, sent.declared = unitOf(size, declaredUnit)
	switch {
	case size <= 0:
	case size*float64(sent.unit.nanoseconds) >= 9e18:
		sent.time = math.MaxInt64
	case number.Kind() == model.KindInt:
		sent.time = number.Int() * sent.unit.nanoseconds
	default:
		sent.time = scaleDecimal(text, size, sent.unit)
	}
	return sent
}

func unitOf(size float64, declaredSymbol string) (unit *timeUnit, declared bool) {
	for i := range timeUnits {
		if timeUnits[i].symbol == declaredSymbol {
			return &timeUnits[i], true
		}
	}
	// 1e11 is the year 5138 in seconds and 1973 in milliseconds.
	i := 0
	for bound := 1e11; size >= bound && i < len(timeUnits)-1; bound *= 1000 {
		i++
	}
	return &timeUnits[i], false
}

// scaleDecimal works on the digits, as a double is too coarse for nanoseconds.
// Only seconds keep their fraction: ThingsBoard cuts it off milliseconds.
func scaleDecimal(text string, size float64, unit *timeUnit) int64 {
	if strings.ContainsAny(text, "eE") {
		text = strconv.FormatFloat(size, 'f', -1, 64)
	}
	whole, fraction, _ := strings.Cut(text, ".")
	count, _ := leadingDigits(whole, 0)
	if unit != seconds {
		return count * unit.nanoseconds
	}
	part, digits := leadingDigits(fraction[:min(len(fraction), 9)], 0)
	return count*unit.nanoseconds + part*int64(math.Pow10(9-digits))
}

// dateLayouts adds the offsets that strftime and PostgreSQL write.
var dateLayouts = [...]string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"}

func readDate(text string) sentTime {
	// RFC 3339 allows lower case and a space for the T; package time does not.
	text = strings.ToUpper(strings.Replace(text, " ", "T", 1))
	for _, layout := range dateLayouts {
		if date, err := time.Parse(layout, text); err == nil {
			return sentTime{isTime: true, time: int64(date.Sub(time.Unix(0, 0)))}
		}
	}
	return sentTime{}
}

// fault says why the time cannot be right, and is empty if it can.
func (t sentTime) fault(arrived int64) string {
	switch {
	case !t.isTime:
		return "is not a time"
	case t.time < earliestTime:
		return "is before 2000"
	case t.time-greatestLead > arrived:
		return "is over a day ahead"
	default:
		return ""
	}
}

// stamp is the time that a group of readings shares. The zero stamp gets the
// next free arrival time when a reading first needs it.
type stamp struct {
	time  int64
	fixed bool
}

func (p *Parser) timeOf(at *stamp) int64 {
	if !at.fixed {
		*at = stamp{p.options.Arrived + p.untimed, true}
		p.untimed++
	}
	return at.time
}

// envelopeTime reads a ts that can only be meant as a time.
func (p *Parser) envelopeTime(ts token) stamp {
	if p.fromUser {
		return p.exactTime(ts)
	}
	sent := readTime(p.label(ts), p.options.TimeUnit)
	switch fault := sent.fault(p.options.Arrived); {
	case fault == "":
		return p.accept(sent)
	case !sent.isTime:
		p.blame(&p.result.BadTime, ts, fault+": send epoch milliseconds, or RFC 3339 with an offset, such as 2026-01-31T08:00:00Z")
	case sent.declared:
		p.blame(&p.result.BadTime, ts, fault+" in "+sent.unit.name+", the profile's time unit")
	default:
		p.blame(&p.result.BrokenClock, ts, fault+": the device's clock is broken")
	}
	return stamp{}
}

// flatTime reads a ts among readings, which may be a reading itself.
func (p *Parser) flatTime(ts token) stamp {
	sent := readTime(p.label(ts), p.options.TimeUnit)
	if fault := sent.fault(p.options.Arrived); fault != "" {
		p.notes.add(memberTime, fault, ", so it is an ordinary key")
		return stamp{}
	}
	return p.accept(sent)
}

func (p *Parser) accept(sent sentTime) stamp {
	if !sent.declared && sent.unit != milliseconds {
		p.inferred = cmp.Or(p.inferred, sent.unit)
	}
	return stamp{sent.time, true}
}

// blame keeps the first fault of a kind.
func (p *Parser) blame(verdict *string, ts token, fault string) {
	if *verdict == "" {
		*verdict = "ts " + excerpt(cmp.Or(p.label(ts), p.raw(ts))) + " " + fault
	}
}
