package payload

import (
	"errors"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/model"
)

const requestArrived = int64(1_767_268_800e9)

func TestRequestTimesAreTakenAsTheyAre(t *testing.T) {
	for ts, want := range map[string]int64{
		"0": 0, "1000": 1e9, "-5": -5e6, `"1767225600"`: 1767225600e6, "1000.9": 1e9, "9223372036854": 9223372036854e6,
		`"1970-01-01T01:00:02+01:00"`: 2e9,
	} {
		got, err := ParseRequest(`{"ts":`+ts+`,"values":{"rpm":1}}`, model.DefaultLimits, requestArrived)
		if err != nil || len(got) != 1 || got[0].Time != want {
			t.Errorf("ts %s gave %v, %v; want the time %d", ts, got, err, want)
		}
	}
	for _, ts := range []string{"9223372036855", "-9223372036855", "1e999", "null", "{}", `"1500-01-01T00:00:00Z"`} {
		if got, err := ParseRequest(`{"ts":`+ts+`,"values":{"rpm":1}}`, model.DefaultLimits, requestArrived); !errors.Is(err, model.ErrInvalid) {
			t.Errorf("ts %s gave %v, %v; want a refusal", ts, got, err)
		}
	}
}

func FuzzParseRequest(f *testing.F) {
	f.Add(`[{"ts":1000,"values":{"rpm":"1.5","":null}},{on:true}]`)
	f.Fuzz(func(t *testing.T, body string) {
		readings, err := ParseRequest(body, model.DefaultLimits, requestArrived)
		if err != nil && (readings != nil || !errors.Is(err, model.ErrInvalid)) {
			t.Fatalf("got %v, %v", readings, err)
		}
		for _, reading := range readings {
			if strings.TrimSpace(reading.Key) == "" || reading.Value.Kind() == model.KindNone {
				t.Errorf("got the reading %v", reading)
			}
		}
	})
}
