package payload

import (
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/model"
)

func seed(f *testing.F) {
	for _, payload := range []string{
		threeValues, fibre(14), timed(`"2026-05-28T20:28:19Z"`), timed(`1780000099.25`),
		`{"a":"1.50","b":"-2.5","c":1e-3,"d":[null,{"e":"\ud83d\ude00\n"}],"f":12345678901234567890,"g":null}`,
		"\xef\xbb\xbf[{a=TRUE;'b':[nan,,x]/**/},{ts:7,v:010}]#\n\x00",
		`{"A":[{"ts":1780000099,"values":{"v":1},"metadata":{}}],"B":{"v":2}}`,
		`{"A":{"lot":"007","ts":1,"values":{"v":1}},"B":{"v":,},"C":[{"v":"]"],"D":{}}`,
		`[{"deviceCode":1,"data":[{"t":1},{"t":2}]},{"data":{"ts":0,"t":1},"deviceCode":"B"}]`,
	} {
		f.Add(payload)
	}
}

// FuzzParse checks what the later stages rely on, for any bytes.
func FuzzParse(f *testing.F) {
	seed(f)
	var parser Parser
	f.Fuzz(func(t *testing.T, payload string) {
		for _, form := range []Form{FormTelemetry, FormPlant, FormGateway, FormAttributes, FormGatewayAttributes} {
			result, err := parser.Parse(nil, form, payload, defaults())
			shown := append([]string{result.BadTime, result.BrokenClock}, result.Notes...)
			if err != nil {
				shown = append(shown, err.Error())
			}
			for _, text := range shown {
				if len(text) > 600 || !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\n") {
					t.Errorf("unfit for a trace: %q", text)
				}
			}
			for i, r := range result.Readings {
				if !isStorable(r) || placeBySearch(result.Readings[:i], &r) != i {
					t.Errorf("bad or repeated reading %+v", r)
				}
			}
		}
	})
}

func isStorable(r model.Reading) bool {
	encoded, err := r.Value.MarshalJSON()
	return err == nil && json.Valid(encoded) && r.Value.Kind() != model.KindNone && utf8.ValidString(r.Value.String()) &&
		!isBlank(r.Key) && utf8.ValidString(r.Key) && len(r.Key) <= model.DefaultLimits.KeyBytes &&
		r.Time >= earliestTime && r.Time <= arrived+greatestLead
}

func decodeStrict(text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if !json.Valid([]byte(text)) || decoder.Decode(&value) != nil {
		return nil
	}
	return value
}

// FuzzStrictJSON compares the reading of any valid value with encoding/json's.
func FuzzStrictJSON(f *testing.F) {
	seed(f)
	for _, value := range []string{`21.5`, `-0.0`, `123456789.012345`, `1e22`, `"21.5"`, `"0.001"`, `"a\u00e9"`, `true`} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		want := decodeStrict(value)
		if want == nil || strings.Count(value, "[")+strings.Count(value, "{") >= model.DefaultLimits.Nesting {
			return
		}
		result := mustParse(t, FormTelemetry, `{"v":`+value+`}`, defaults())
		if result.Notes != nil {
			// encoding/json replaces bad text, and keeps a number that overflows.
			if utf8.ValidString(value) && !strings.Contains(strings.ToLower(value), `\ud`) && !strings.Contains(result.Notes[0], "finite") {
				t.Errorf("valid JSON gives the notes %q", result.Notes)
			}
			return
		}
		if got := result.Readings[0]; !agrees(got, want) {
			t.Errorf("got %s, want %#v", describe(result.Readings), want)
		}
	})
}

func agrees(got model.Reading, want any) bool {
	switch want := want.(type) {
	case bool:
		return got.Value == model.Bool(want)
	case string:
		return got.Value.String() == want && got.Quoted == (got.Value.Kind() != model.KindString)
	case json.Number:
		if strings.ContainsAny(string(want), ".eE") {
			number, _ := want.Float64()
			return !math.IsInf(number, 0) && got.Value == model.Float(number)
		}
		if number, err := strconv.ParseInt(string(want), 10, 64); err == nil {
			return got.Value == model.Int(number)
		}
		return got.Value == model.String(string(want))
	default:
		return got.Value.Kind() == model.KindJSON && reflect.DeepEqual(decodeStrict(got.Value.String()), want)
	}
}

// FuzzSplit checks that Parse agrees with Split on each code, and that a part
// gives the same readings when it travels with others.
func FuzzSplit(f *testing.F) {
	seed(f)
	var parser Parser
	f.Fuzz(func(t *testing.T, payload string) {
		for _, form := range []Form{FormPlant, FormGateway, FormGatewayAttributes} {
			parts := Split(nil, form, payload, model.DefaultLimits)
			if len(parts) == 0 {
				t.Fatal("the message is lost")
			}
			for _, part := range parts {
				if result, err := parser.Parse(nil, form, part.Payload, defaults()); !agreeOnCode(form, part, result, err) {
					t.Errorf("%q: Split gives the code %q and Parse %q", part.Payload, part.Code, result.Code)
				}
			}
		}
		alone, err := parser.Parse(nil, FormGateway, `{"B":`+payload+"\n}", defaults())
		parts := Split(nil, FormGateway, `{"A":7,"B":`+payload+"\n,C:[]}", model.DefaultLimits)
		if err != nil || strings.Contains(payload, "\x00") || len(parts) != 3 {
			return
		}
		if shared := mustParse(t, FormGateway, parts[1].Payload, defaults()); !slices.Equal(shared.Readings, alone.Readings) {
			t.Errorf("after Split: %s; alone: %s", describe(shared.Readings), describe(alone.Readings))
		}
	})
}

// FuzzDamagedDevice checks that whatever one device's member holds, an earlier device keeps its
// data or the message fails whole, and that damage is never passed over in silence.
func FuzzDamagedDevice(f *testing.F) {
	seed(f)
	var parser Parser
	f.Fuzz(func(t *testing.T, damage string) {
		message := `{"A":{"t":1},"B":` + damage + `,"C":{"t":3}}`
		parts := Split(nil, FormGatewayAttributes, message, model.DefaultLimits)
		if parts[0] != (Part{"A", `{"A":{"t":1}}`}) && !slices.Equal(parts, []Part{{Payload: message}}) {
			t.Errorf("the parts are %q", parts)
		}
		var whole scanner
		whole.reset(message, model.DefaultLimits)
		whole.value()
		fails := func(part Part) bool {
			_, err := parser.Parse(nil, FormGatewayAttributes, part.Payload, defaults())
			return err != nil
		}
		if whole.finish() != nil && !slices.ContainsFunc(parts, fails) {
			t.Errorf("none of %q fails", parts)
		}
	})
}
