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
		if result, err := new(Parser).Parse(nil, form, part.Payload, defaults()); !agreeOnCode(form, part, result, err) {
			t.Errorf("Parse(%s) gives the code %q, want %q", part.Payload, result.Code, part.Code)
		}
	}
}

// agreeOnCode lets Split name a gateway's device whose part has bad syntax.
func agreeOnCode(form Form, part Part, result Result, err error) bool {
	return result.Code == part.Code || form.OfGateway() && err != nil && result.Code == ""
}

func TestBadSyntaxCostsOnlyItsDevice(t *testing.T) {
	a, c := Part{"A", `{"A":{"t":1}}`}, Part{"C", `{"C":{"t":3}}`}
	deep := strings.Repeat("[", 40) + strings.Repeat("]", 40)
	for _, form := range []Form{FormGateway, FormGatewayAttributes} {
		for _, bad := range []string{`{"t":}`, `{"t":1,}`, `[{"t" 1 "},":it's /*]*/}]`, ``, `{“t”:1}`, `{"t":1} 2`, deep} {
			checkSplit(t, form, `{"A":{"t":1},"B":`+bad+`,"C":{"t":3}}`, a, Part{"B", `{"B":` + bad + `}`}, c)
		}
		for _, rest := range []string{`"B":{"t":`, `"B":{"t":"2},"C":{"t":3}}`, `"B":[{"t":2],"C":{"t":3}}`} {
			checkSplit(t, form, `{"A":{"t":1},`+rest, a, Part{Payload: "{" + rest})
		}
		checkSplit(t, form, `{"A":{"t":1}, }`, a, Part{Payload: "{,}"})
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
		FormPlant: {"", "starting", "[]", `[{"deviceCode":"A"},{"dev`, `[{"deviceCode":"A"}] x`, deep},
		FormGateway: {"", "{}", `[{"A":[]}]`, `{"A":[`, `{"A":[]}}`, `{"A":[{"t":1],"B":[]}`,
			// What looks like a second device may be a piece of the first.
			`{"A":{"a":{"x":1}},"b":{"y":1}},"B":{}}`, `{"A":"k":1,"config":{"z":1}},"B":{}}`},
		FormTelemetry: {`{"deviceCode":"A"}`},
	} {
		for _, payload := range payloads {
			checkSplit(t, form, payload, Part{Payload: payload})
		}
	}
}
