package payload

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/model"
)

func checkSplit(t *testing.T, form Form, payload string, want ...Part) {
	t.Helper()
	earlier := Part{Code: "earlier"}
	got := Split([]Part{earlier}, form, payload, model.DefaultLimits)
	if diff := cmp.Diff(append([]Part{earlier}, want...), got); diff != "" {
		t.Errorf("Split(%s) (-want +got):\n%s", payload, diff)
	}
	for _, part := range want {
		if result, _ := new(Parser).Parse(nil, form, part.Payload, defaults()); result.Code != part.Code {
			t.Errorf("Parse(%s) gives the code %q, want %q", part.Payload, result.Code, part.Code)
		}
	}
}

func TestAnEnvelopeStaysWhole(t *testing.T) {
	for payload, code := range map[string]string{
		"\xef\xbb\xbf {\"deviceCode\":\" b-1 \",\"data\":{\"t\":1}}\n": " b-1 ",
		`{"data":{"deviceCode":"inner"},"deviceCode":"outer"}`:         "outer",
		`{"deviceCode":"first","deviceCode":"second","data":{"t":1}}`:  "first",
		`{"device\u0043ode":"\u00c4","data":{"t":1}}`:                  "Ä",
		`{deviceCode:0071,data:{t:1}}`:                                 "0071",
		`{"deviceCode":"cut","data":{"t":`:                             "cut",
		`{"deviceCode":12`:                                             "",
		`{"deviceCode":null,"data":{"t":1}}`:                           "",
		`{"deviceCode":["A"],"data":{"t":1}}`:                          "",
		"{\"deviceCode\":\"\xff\",\"data\":{\"t\":1}}":                 "",
		`{"data":{"t":1}}`:                                             "",
	} {
		checkSplit(t, FormPlant, payload, Part{code, payload})
	}
}

func TestMessagesAreSplitByDevice(t *testing.T) {
	a, b := `{"deviceCode":"A","data":{"t":1}}`, `{data:[],deviceCode:B}`
	checkSplit(t, FormPlant, "["+a+", "+b+",7,{},]", Part{"A", a}, Part{"B", b}, Part{"", "7"}, Part{"", "{}"})
	checkSplit(t, FormGateway, ` {"A":[{"t":1}]} `, Part{"A", ` {"A":[{"t":1}]} `})
	checkSplit(t, FormGateway, `{"A":[{"t":"\q"}], B = 7; 'C\'':{t:nan}}`,
		Part{"A", `{"A":[{"t":"\q"}]}`}, Part{"B", `{B = 7}`}, Part{"C'", `{'C\'':{t:nan}}`})
}

func TestWhatCannotBeSplitIsKeptWhole(t *testing.T) {
	deep := strings.Repeat("[", 40) + strings.Repeat("]", 40)
	for form, payloads := range map[Form][]string{
		FormPlant:     {"", "starting", "[]", `[{"deviceCode":"A"},{"dev`, `[{"deviceCode":"A"}] x`, deep},
		FormGateway:   {"", "{}", `[{"A":[]}]`, `{"A":[],"B":[`, `{"A":[]}}`, `{"A":[],"B":` + deep + `}`},
		FormTelemetry: {`{"deviceCode":"A"}`},
	} {
		for _, payload := range payloads {
			checkSplit(t, form, payload, Part{Payload: payload})
		}
	}
}
