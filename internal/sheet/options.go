package sheet

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/model"
)

// Options settle what a file may leave open. Each may be left out.
type Options struct {
	Separator rune
	// Decimal is '.' or ','.
	Decimal   byte
	DateOrder DateOrder
	// Zone is that of times without an offset.
	Zone *time.Location
	// LineOffset is added to line numbers, for a Piece.
	LineOffset int
}

// ParseOptions reads options as users give them. An empty one is left out.
func ParseOptions(separator, decimal, dateOrder, zone string) (o Options, _ error) {
	var separatorErr, decimalErr, orderErr, zoneErr error
	if separator != "" {
		o.Separator, separatorErr = ParseSeparator(separator)
	}
	if o.Decimal = map[string]byte{"point": '.', ".": '.', "comma": ',', ",": ','}[strings.ToLower(decimal)]; o.Decimal == 0 && decimal != "" {
		decimalErr = model.Invalidf("decimal %s is unknown: use point or comma", excerpt(decimal))
	}
	if o.DateOrder = DateOrder(strings.ToLower(dateOrder)); !slices.Contains([]DateOrder{"", DayMonthYear, MonthDayYear, YearMonthDay}, o.DateOrder) {
		orderErr = model.Invalidf("date order %s is unknown: use dmy, mdy or ymd", excerpt(dateOrder))
	}
	if zone != "" {
		o.Zone, zoneErr = ParseZone(zone)
	}
	return o, errors.Join(separatorErr, decimalErr, orderErr, zoneErr)
}

// ParseSeparator takes a separator or its name.
func ParseSeparator(text string) (rune, error) {
	for name, separator := range map[string]rune{"comma": ',', "semicolon": ';', "tab": '\t', "bar": '|'} {
		if strings.EqualFold(text, name) || text == string(separator) {
			return separator, nil
		}
	}
	return 0, model.Invalidf("separator %s is unknown: use comma, semicolon, tab or bar", excerpt(text))
}
