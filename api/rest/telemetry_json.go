package rest

import (
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/telemetry"
)

// samplesJSON is one key's samples. Unless strict, every value is written as text.
type samplesJSON struct {
	samples []telemetry.Sample
	strict  bool
}

// MarshalJSON implements json.Marshaler.
func (s samplesJSON) MarshalJSON() ([]byte, error) {
	const usualSampleBytes = 40
	out := append(make([]byte, 0, usualSampleBytes*len(s.samples)+2), '[')
	for i, sample := range s.samples {
		value := sample.Value
		if !s.strict {
			value = asText(value)
		}
		encoded, err := value.MarshalJSON()
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = strconv.AppendInt(append(out, `{"ts":`...), sample.Ts, 10)
		out = append(append(append(out, `,"value":`...), encoded...), '}')
	}
	return append(out, ']'), nil
}

// Schema implements huma.SchemaProvider.
func (samplesJSON) Schema(registry huma.Registry) *huma.Schema {
	type sample struct {
		Ts    int64 `json:"ts" doc:"Unix milliseconds. For an aggregate, the middle of its bucket."`
		Value any   `json:"value"`
	}
	return &huma.Schema{Type: huma.TypeArray, Items: registry.Schema(reflect.TypeFor[sample](), true, "")}
}

func asText(value model.Value) model.Value {
	switch value.Kind() {
	case model.KindNone:
		return value
	case model.KindFloat:
		return model.String(javaDouble(value.Float()))
	default:
		return model.String(value.String())
	}
}

// javaDouble prints as Java's Double.toString does: 21.0, 1.0E7, 1.0E-4.
func javaDouble(number float64) string {
	if size := math.Abs(number); size == 0 || 1e-3 <= size && size < 1e7 {
		return model.Float(number).String()
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(number, 'E', -1, 64), "E")
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	power, _ := strconv.Atoi(exponent) // to drop its plus sign and leading zero
	return digits + "E" + strconv.Itoa(power)
}
