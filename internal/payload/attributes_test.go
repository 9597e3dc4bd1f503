package payload

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/model"
)

func TestAttributesAreTypedLikeReadings(t *testing.T) {
	got, err := Attributes(`{"lot":"000731", "firmware":"3.10", "temp":"21.5", ts:1, on:true, "serial":9007199254740993,
		"values":{"b": [1.50, null], "a":1}, "ts":1767225600000}`, model.DefaultLimits)
	want := []model.Datum{
		{Key: "lot", Value: model.String("000731")}, {Key: "firmware", Value: model.String("3.10")}, {Key: "temp", Value: model.Float(21.5)},
		{Key: "ts", Value: model.Int(1767225600000)}, {Key: "on", Value: model.Bool(true)}, {Key: "serial", Value: model.Int(9007199254740993)},
		{Key: "values", Value: model.JSON(`{"b":[1.50,null],"a":1}`)},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("Attributes() = %v, %v; want %v", got, err, want)
	}
}

func TestAttributesNameWhatIsWrong(t *testing.T) {
	for _, c := range []struct {
		body, complaint string
		kept            int
	}{
		{``, "empty", 0},
		{`[{"a":1}]`, "expected an object", 0},
		{`{"a":1`, "cut short", 0},
		{`{"a":` + strings.Repeat("[", 40), "nesting", 0},
		{`{"a":1}` + strings.Repeat(" ", 1<<20), "1048576 bytes", 0},
		{`{"a":1,"b":null}`, `"b" is null`, 1},
		{`{"a":1,"b":1e999}`, `"b" is not a finite number`, 1},
		{`{"a":1," ":2}`, "blank key", 1},
		{`{"` + strings.Repeat("k", 256) + `":2}`, "255 bytes", 0},
	} {
		got, err := Attributes(c.body, model.DefaultLimits)
		if !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), c.complaint) || len(got) != c.kept {
			t.Errorf("Attributes(%.30q) = %v, %v; want %d values and %q", c.body, got, err, c.kept, c.complaint)
		}
	}
}

func FuzzAttributes(f *testing.F) {
	f.Add(`{"a":"21.5",b:[1,,{c:NaN}],'a':"\u0000"}`)
	f.Fuzz(func(t *testing.T, body string) {
		values, err := Attributes(body, model.DefaultLimits)
		if err != nil && !errors.Is(err, model.ErrInvalid) {
			t.Fatal(err)
		}
		seen := map[string]bool{}
		for _, datum := range values {
			if _, err := json.Marshal(datum.Value); err != nil || seen[datum.Key] || datum.Value.Kind() == model.KindNone {
				t.Fatalf("%q gives %v: %v", body, datum, err)
			}
			seen[datum.Key] = true
		}
	})
}
