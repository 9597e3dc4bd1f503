package rest

import (
	"reflect"
	"strconv"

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
		if !s.strict && value.Kind() != model.KindNone {
			value = model.String(value.JavaString())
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
