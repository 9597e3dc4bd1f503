package influxseries

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

// mapping is a profile's own layout, ready for use.
type mapping struct {
	*model.InfluxSettings
	// tagNames is sorted, as the server wants it.
	tagNames   []string
	tagsPoints bool
}

func (e *encoder) mappingOf(profile *model.Profile) *mapping {
	m := e.mappings[profile]
	if m == nil {
		settings := profile.Pipeline.Influx
		m = &mapping{
			InfluxSettings: settings, tagNames: slices.Sorted(maps.Keys(settings.Tags)),
			tagsPoints: slices.Contains(slices.Collect(maps.Values(settings.Tags)), model.TagPoint),
		}
		e.mappings[profile] = m
	}
	return m
}

// target is where a key is copied to.
type target struct {
	// The field's name is name and suffix.
	name, suffix    string
	point, typeName string
}

func (m *mapping) target(key string) (to target, ok bool) {
	if len(m.Fields) == 0 {
		_, isTag := m.Tags[key]
		return target{name: key}, !isTag && !reserved(key)
	}
	declared, point, ok := m.Field(key)
	to = target{name: cmp.Or(declared.Name, strings.TrimSuffix(key, point)), typeName: declared.Type}
	if m.tagsPoints {
		to.point = strings.TrimPrefix(point, ".")
	} else {
		to.suffix = point
	}
	return to, ok
}

// addMapped copies readings of one time, in a line for each point.
func (e *encoder) addMapped(index int, row *series.Row, readings []model.Reading) {
	m := e.mappingOf(row.Profile)
	if m.Measurement == model.HistoryMeasurement {
		e.refuse(index, "the profile's influx.measurement is that of the history")
		return
	}
	var (
		l     line
		point string
		open  bool
	)
	for _, reading := range readings {
		to, ok := m.target(reading.Key)
		if !ok {
			continue
		}
		value, ok := convert(reading.Value, to.typeName)
		if !ok {
			e.refuse(index, fmt.Sprintf("key %q is not of type %s, which the profile's influx.fields declares", reading.Key, to.typeName))
			continue
		}
		if open && to.point != point {
			e.endLine(l, e.body)
		}
		if !open || to.point != point {
			l, point, open = line{start: len(e.body), row: index, time: reading.Time, shape: xxhash.Sum64String(m.Measurement)}, to.point, true
			e.body = append(m.appendSeries(e.body, row, point), ' ')
			l.fields = len(e.body) - 1
		}
		name := len(e.body)
		e.body = appendName(appendName(e.body, to.name), to.suffix)
		l.shape += xxhash.Sum64(e.body[name:]) * uint64(value.Kind())
		e.body = append(appendTyped(append(e.body, '='), value), ',')
	}
	if open {
		e.endLine(l, e.body)
	}
}

func (m *mapping) appendSeries(body []byte, row *series.Row, point string) []byte {
	body = appendName(body, m.Measurement)
	for _, name := range m.tagNames {
		value := m.Tags[name]
		switch value {
		case model.TagDevice:
			value = row.Name
		case model.TagLabel:
			value = row.Label
		case model.TagProfile:
			value = row.Profile.Name
		case model.TagPoint:
			value = point
		}
		body = appendTag(body, name, value)
	}
	return body
}

// convert gives a value the declared type. Without one, integers become floats, so that 21 and 21.5 do not conflict.
func convert(value model.Value, typeName string) (converted model.Value, ok bool) {
	kind := value.Kind()
	number, ok := value.Number()
	if kind == model.KindBool {
		if ok = true; value.Bool() {
			number = 1
		}
	}
	switch {
	case typeName == model.TypeString || (typeName == "" && kind == model.KindJSON):
		return model.String(value.String()), true
	case typeName == "" && kind != model.KindInt:
		return value, true
	case typeName == model.TypeBoolean:
		return model.Bool(number == 1), ok && (number == 0 || number == 1)
	case typeName != model.TypeInteger:
		return model.Float(number), ok
	case kind == model.KindInt:
		return value, true
	}
	return model.Int(int64(math.Round(number))), ok && math.Abs(number) < 1<<63
}

func appendTyped(body []byte, value model.Value) []byte {
	switch value.Kind() {
	case model.KindBool:
		return strconv.AppendBool(body, value.Bool())
	case model.KindInt:
		return append(strconv.AppendInt(body, value.Int(), 10), 'i')
	case model.KindFloat:
		return appendNumber(body, value, value.Float())
	}
	return appendString(body, value.String())
}
