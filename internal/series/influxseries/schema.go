package influxseries

import (
	"math"
	"strings"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/model"
)

// These names are a stored format. A key has a field for each type that InfluxDB
// tells apart, so types never conflict. The one without a suffix has every number as a float.
const (
	from    = `"` + model.HistoryMeasurement + `"`
	nameTag = "device"
	idTag   = "device_id"
	// asideTag is on lines that a deletion has copied, to delete those they came from.
	asideTag = "~aside"

	textSuffix = "~text"
	boolSuffix = "~bool"
	// markSuffix names the field that says which of the others holds, where they cannot tell.
	markSuffix = "~kind"
	// aheadField is on lines that were dated later than they were written.
	aheadField = "~ahead"
)

// A mark is a model.Kind times kindUnit, plus a stamp that orders the writes of one point.
const kindUnit = 1e18

// InfluxDB keeps the outermost times for itself.
const (
	minTime = math.MinInt64 + 2
	maxTime = math.MaxInt64 - 1
)

// exactBelow bounds the integers that are a float of their own.
const exactBelow = 1 << 53

// impliedKind is the kind of a number that has no mark.
func impliedKind(number float64) model.Kind {
	if number == math.Trunc(number) {
		return model.KindInt
	}
	return model.KindFloat
}

// What becomes of a byte of a name.
const (
	kept = iota
	// delimiter takes a backslash in a line, which the server removes.
	delimiter
	// replaced is stored as ~ and two upper-case hex digits, which no suffix looks like.
	replaced
	wide
)

var treatment = func() (table [256]byte) {
	for c := range table {
		switch {
		case c == ' ' || c == ',' || c == '=':
			table[c] = delimiter
		case c < ' ' || c == '\\' || c == '~' || c == 0x7f:
			table[c] = replaced
		case c >= utf8.RuneSelf:
			table[c] = wide
		}
	}
	return table
}()

// appendName writes any text as a name or tag value in a line. Different texts stay different.
func appendName(line []byte, name string) []byte {
	const digits = "0123456789ABCDEF"
	plain := 0
	for plain < len(name) && treatment[name[plain]] == kept {
		plain++
	}
	line, name = append(line, name[:plain]...), name[plain:]
	valid := utf8.ValidString(name)
	for _, c := range []byte(name) {
		switch how := treatment[c]; {
		case how == delimiter:
			line = append(line, '\\', c)
		case how == replaced || (how == wide && !valid):
			line = append(line, '~', digits[c>>4], digits[c&15])
		default:
			line = append(line, c)
		}
	}
	return line
}

// reserved tells the field names that InfluxDB drops or takes for something else.
func reserved(name string) bool {
	return name == "" || name[0] == '_' || (len(name) == len("time") && strings.EqualFold(name, "time"))
}

// appendField writes the name of one of a key's fields in the history.
func appendField(line []byte, key, suffix string) []byte {
	line = appendName(line, key)
	if reserved(key) || key == nameTag || key == idTag {
		line = append(line, '~')
	}
	return append(line, suffix...)
}

// fieldName is what appendField wrote, as the server has it.
func fieldName(key, suffix string) string {
	return strings.ReplaceAll(string(appendField(nil, key, suffix)), `\`, "")
}

// field is fieldName for a query.
func field(key, suffix string) string { return quoteName(fieldName(key, suffix)) }

var nameQuoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func quoteName(name string) string { return `"` + nameQuoter.Replace(name) + `"` }
