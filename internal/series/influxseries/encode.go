package influxseries

import (
	"encoding/hex"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

// line is where one line stands in a body, and what it is of.
type line struct {
	// The measurement and tags run from start to fields.
	start, fields, end int
	row                int
	time               int64
	// shape is 0 in the history. Mapped lines share it if their measurement, fields and types are the same.
	shape uint64
}

// encoder turns rows into line protocol.
type encoder struct {
	body  []byte
	lines []line

	now      int64
	refusals series.Refusals
	mappings map[*model.Profile]*mapping
	seen     map[string]struct{}
}

func newEncoder() *encoder {
	return &encoder{mappings: map[*model.Profile]*mapping{}, seen: map[string]struct{}{}}
}

func (e *encoder) refuse(row int, reason string) {
	if e.refusals == nil {
		e.refusals = series.Refusals{}
	}
	if _, known := e.refusals[row]; !known {
		e.refusals[row] = reason
	}
}

// addLines encodes readings of one sample, with the stamp that the frontier gave it.
func (e *encoder) addLines(index int, row *series.Row, readings []model.Reading, stamp int64) {
	e.addHistory(index, row, readings, stamp)
	if row.Profile != nil && row.Profile.Pipeline.Influx != nil {
		e.addMapped(index, row, readings)
	}
}

// sampleLength counts the leading readings that have one time and different keys.
func (e *encoder) sampleLength(readings []model.Reading) int {
	const fewKeys = 16 // are compared faster than they are hashed
	if len(e.seen) > 0 {
		clear(e.seen)
	}
	for i := range readings {
		key := readings[i].Key
		if readings[i].Time != readings[0].Time ||
			slices.ContainsFunc(readings[:min(i, fewKeys)], func(earlier model.Reading) bool { return earlier.Key == key }) {
			return i
		}
		if i >= fewKeys {
			if _, repeated := e.seen[key]; repeated {
				return i
			}
			e.seen[key] = struct{}{}
		}
	}
	return len(readings)
}

func (e *encoder) addHistory(index int, row *series.Row, readings []model.Reading, stamp int64) {
	l := line{start: len(e.body), row: index, time: readings[0].Time}
	body := appendTag(append(e.body, model.HistoryMeasurement...), nameTag, row.Name)
	body = appendID(append(body, ","+idTag+"="...), row.Entity)
	l.fields = len(body)
	body = append(body, ' ')
	for i := range readings {
		body = appendReading(body, readings[i].Key, readings[i].Value, stamp)
	}
	if l.time > e.now {
		body = append(body, aheadField+"=t,"...)
	}
	e.endLine(l, body)
}

// endLine takes a body that ends in the comma after a field.
func (e *encoder) endLine(l line, body []byte) {
	body[len(body)-1] = ' '
	e.body = append(strconv.AppendInt(body, l.time, 10), '\n')
	l.end = len(e.body)
	e.lines = append(e.lines, l)
}

// appendReading writes a reading's fields, each with a comma after it.
func appendReading(body []byte, key string, value model.Value, stamp int64) []byte {
	kind, implied := value.Kind(), model.KindString
	number, isNumber := value.Number()
	if isNumber {
		body = append(appendNumber(append(appendField(body, key, ""), '='), value, number), ',')
	}
	switch {
	case kind == model.KindBool:
		body = append(strconv.AppendBool(append(appendField(body, key, boolSuffix), '='), value.Bool()), ',')
		implied = kind
	case kind == model.KindFloat || (kind == model.KindInt && -exactBelow < number && number < exactBelow):
		implied = impliedKind(number)
	default:
		body = append(appendString(append(appendField(body, key, textSuffix), '='), value.String()), ',')
	}
	if stamp != 0 || kind != implied {
		body = append(strconv.AppendInt(append(appendField(body, key, markSuffix), '='), int64(kind)*kindUnit+stamp, 10), "i,"...)
	}
	return body
}

// appendNumber writes a float; that is the value's number.
func appendNumber(body []byte, value model.Value, number float64) []byte {
	if value.Kind() == model.KindInt {
		return strconv.AppendInt(body, value.Int(), 10)
	}
	return strconv.AppendFloat(body, number, 'g', -1, 64)
}

func appendString(body []byte, text string) []byte {
	body = append(body, '"')
	for _, c := range []byte(text) {
		if c == '"' || c == '\\' {
			body = append(body, '\\')
		}
		body = append(body, c)
	}
	return append(body, '"')
}

// appendTag leaves out an empty tag, which a line cannot hold.
func appendTag(body []byte, name, value string) []byte {
	if value == "" {
		return body
	}
	return appendName(append(appendName(append(body, ','), name), '='), value)
}

// appendID is id.String without the allocation.
func appendID(body []byte, id uuid.UUID) []byte {
	for _, group := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		body = append(hex.AppendEncode(body, group), '-')
	}
	return hex.AppendEncode(body, id[10:])
}
