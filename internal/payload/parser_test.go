package payload

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/model"
)

// arrived is 2026-05-28T20:28:20Z.
const arrived = 1_780_000_100 * int64(time.Second)

func defaults() *Options { return &Options{Limits: model.DefaultLimits, Arrived: arrived} }

// describe writes readings as key=kind:value, then @offset unless the time is the arrival's.
func describe(readings []model.Reading) string {
	kinds := [...]string{model.KindBool: "bool", model.KindInt: "int", model.KindFloat: "float", model.KindString: "text", model.KindJSON: "json"}
	texts := make([]string, len(readings))
	for i, r := range readings {
		texts[i] = fmt.Sprintf("%s=%s:%s", r.Key, kinds[r.Value.Kind()], r.Value)
		if r.Quoted {
			texts[i] += "(quoted)"
		}
		if r.Time != arrived {
			texts[i] += "@" + time.Duration(r.Time-arrived).String()
		}
	}
	return strings.Join(texts, " ")
}

// example is a payload, its readings, and a part of each note that it causes.
type example struct {
	payload, want string
	notes         []string
}

func is(payload, want string, notes ...string) example { return example{payload, want, notes} }

func check(t *testing.T, form Form, options *Options, examples ...example) {
	t.Helper()
	var parser Parser
	for _, e := range examples {
		result, err := parser.Parse(nil, form, e.payload, options)
		if got := describe(result.Readings); err != nil || got != e.want || result.BadTime != "" {
			t.Errorf("%s\n got %s (error %v, bad time %q)\nwant %s", e.payload, got, err, result.BadTime, e.want)
		}
		if !slices.EqualFunc(result.Notes, e.notes, strings.Contains) {
			t.Errorf("%s\n got notes %q\nwant notes with %q", e.payload, result.Notes, e.notes)
		}
	}
}

func mustParse(t *testing.T, form Form, payload string, options *Options) Result {
	t.Helper()
	result, err := new(Parser).Parse(nil, form, payload, options)
	if err != nil {
		t.Fatalf("Parse(%.80q): %v", payload, err)
	}
	return result
}

func TestShapesOfTelemetry(t *testing.T) {
	check(t, FormTelemetry, defaults(),
		is(`{"on":false,"rpm":880,"bar":1.25,"mode":"eco"}`, "on=bool:false rpm=int:880 bar=float:1.25 mode=text:eco"),
		is(`{}`, ""), is(`[]`, ""),
		is(`{"values":{"rpm":7},"ts":1780000099000}`, "rpm=int:7@-1s"),
		is(`{"ts":1780000099000,"values":{"rpm":7},"rssi":-60}`, "rssi=int:-60@-1s rpm=int:7@-1s"),
		is(`{"ts":1780000099000,"values":{"ts":4,"values":{"x":1}}}`, `ts=int:4@-1s values=json:{"x":1}@-1s`),
		is(`{"values":{"rpm":7},"metadata":1}`, `values=json:{"rpm":7} metadata=int:1`),
		is(`[{},{"v":1},{"ts":1780000099000,"values":{"v":2}},{"v":3,"w":4}]`, "v=int:1 v=int:2@-1s v=int:3@1ns w=int:4@1ns"),
		is(`{"V":1,"v":2," v ":3,"溫度":4,"\u0074s":1780000099000}`, "V=int:1@-1s v=int:2@-1s  v =int:3@-1s 溫度=int:4@-1s"),
	)
}

func TestLenientSyntax(t *testing.T) {
	check(t, FormTelemetry, defaults(),
		is(`{rpm:5,'mode':'it\'s "on"',state:idle}`, `rpm=int:5 mode=text:it's "on" state=text:idle`),
		is(`{a=1;b=>TRUE;c:False}`, "a=int:1 b=bool:true c=bool:false"),
		is("// head\n{/* x */a:1, # y\r b:2}//", "a=int:1 b=int:2"),
		is("\xef\xbb\xbf{\"a\":1}\r\n\x00\x00", "a=int:1"),
		is("{\"a\":\"two\nlines\"}", "a=text:two\nlines"),
		is(`{"a":"\u00e9\ud83d\ude00\t\/\u0000"}`, "a=text:é😀\t/\x00"),
	)
}

func TestNumbersLoseNothing(t *testing.T) {
	for sent, want := range map[string]string{
		`9223372036854775807`: "int:9223372036854775807", `-9223372036854775808`: "int:-9223372036854775808",
		`18446744073709551615`: "text:18446744073709551615", `9007199254740993`: "int:9007199254740993",
		`8.0`: "float:8.0", `-0.0`: "float:-0.0", `4e2`: "float:400.0", `7E-19`: "float:7e-19", `31000000.0`: "float:31000000.0",
		`0.7000000000000001`: "float:0.7000000000000001", `0.10000000000000002`: "float:0.10000000000000002",
		`010`: "text:010", `+4`: "text:+4", `.25`: "text:.25", `0x1A`: "text:0x1A", `1e`: "text:1e",
		`"18.5"`: "float:18.5(quoted)", `"-12"`: "int:-12(quoted)", `"3.0"`: "float:3.0(quoted)", `"0.00001"`: "float:0.00001(quoted)",
		`"0042"`: "text:0042", `"4.20"`: "text:4.20", `"-0"`: "text:-0", `"4e2"`: "text:4e2", `" 4"`: "text: 4", `""`: "text:",
		`"0.0000001"`: "text:0.0000001", `"89440000000000000001"`: "text:89440000000000000001",
		`"NaN"`: "text:NaN", `"1e999"`: "text:1e999", `"true"`: "text:true", `"null"`: "text:null",
	} {
		check(t, FormTelemetry, defaults(), is(`{"v":`+sent+`}`, "v="+want))
	}
}

func TestNestedValuesBecomeStrictCompactJSON(t *testing.T) {
	check(t, FormTelemetry, defaults(),
		is(`{"v":{"id":"08","gone":null,"n":[1.50,1e2,"<\u00e9>"]}}`, `v=json:{"id":"08","gone":null,"n":[1.50,1e2,"<\u00e9>"]}`),
		is("{v:{ a = 'x\"y'; 7:[TRUE,NULL,idle,010,,], /**/ c:\"a\tb\", d:{}}}", `v=json:{"a":"x\"y","7":[true,null,"idle","010",null,null],"c":"a\tb","d":{}}`),
		is(`{"v":[1,NaN,1e999]}`, `v=json:[1,null,null]`, `"v" holds a number that is not finite`),
	)
}

func TestABadValueCostsOnlyItself(t *testing.T) {
	for member, note := range map[string]string{
		`"v":null`: `"v" is null`, `"v":nan`: `"v" is not a finite number`, `"v":-Infinity`: "not a finite",
		`"v":-inf`: "not a finite", `"v":1e999`: "not a finite", `"":1`: "blank key", `" \t":1`: "blank key",
		"\"v\":\"21\xb0C\"": `"v" is not valid UTF-8`, "\"\xb0C\":1": `"\xb0C" is a key that is not valid UTF-8`,
		"\"v\":[\"\xff\"]": "UTF-8", `"v":"C:\data"`: "escape", `"v":"\ud83d"`: "escape", `"v":"\u12"`: "escape",
		`"` + strings.Repeat("k", 256) + `":1`: `kkk"... makes a key over the limit of 255 bytes`,
	} {
		check(t, FormTelemetry, defaults(), is(`{"in":1,`+member+`,"out":2}`, "in=int:1 out=int:2", note))
	}
	longest := strings.Repeat("k", 255)
	check(t, FormTelemetry, defaults(), is(`{"`+longest+`":1}`, longest+"=int:1"))
}

func TestNotesAreBounded(t *testing.T) {
	notes := mustParse(t, FormTelemetry, "{"+joined(`"k%d":null`, 100)+"}", defaults()).Notes
	if len(notes) != maxNotes+1 || notes[maxNotes] != "and 92 more" {
		t.Errorf("notes = %q", notes)
	}
	check(t, FormTelemetry, defaults(), is(`[{"v":null},{"v":null}]`, "", `"v" is null`))
}

func TestTheLastOfARepeatWins(t *testing.T) {
	check(t, FormTelemetry, defaults(),
		is(`{"a":1,"b":2,"a":3}`, "a=int:3 b=int:2", `"a" has several values`),
		is(`[{"ts":1780000099000,"a":1},{"ts":1780000099000,"values":{"a":1}}]`, "a=int:1@-1s"),
	)
	const keys = 25_000
	readings := mustParse(t, FormTelemetry, "{"+joined(`"k%d":0`, keys)+","+joined(`"k%[1]d":%[1]d`, keys)+"}", defaults()).Readings
	if len(readings) != keys {
		t.Fatalf("%d readings, want %d", len(readings), keys)
	}
	for i, r := range readings {
		if r.Key != fmt.Sprint("k", i) || r.Value != model.Int(int64(i)) {
			t.Fatalf("reading %d is %s", i, describe(readings[i:i+1]))
		}
	}
}

func TestErrorsNameTheCauseAndTheOffset(t *testing.T) {
	for _, c := range []struct {
		form          Form
		payload, want string
	}{
		{FormTelemetry, "", "the payload is empty: expected JSON at byte 0"},
		{FormTelemetry, "starting up", `expected a JSON object or array, found "starting up" at byte 0`},
		{FormTelemetry, `{"rpm":88`, "cut short: expected ',' or '}' at byte 9"},
		{FormTelemetry, `{"rpm":"88`, "no closing quote for the text that starts at byte 7"},
		{FormTelemetry, `{"rpm":8 /* x`, "comment that starts at byte 9"},
		{FormTelemetry, `{"rpm":8,}`, `expected a key, found "}" at byte 9`},
		{FormTelemetry, `{"bar":2,5}`, `expected ':' after the key, found "}" at byte 10`},
		{FormTelemetry, `{"rpm":}`, `expected a value, found "}" at byte 7`},
		{FormTelemetry, "{\"a\":1}\n{\"a\":2}", `several documents belong in one array), found "{" at byte 8`},
		{FormTelemetry, `[{"a":1},7]`, `found "7" at byte 9`},
		{FormTelemetry, `{"ts":1780000099000,"values":7}`, `an object in "values", found "7" at byte 29`},
		{FormTelemetry, `{“rpm”:8}`, `plain ASCII quotes and spaces, found "\u201c" at byte 1`},
		{FormTelemetry, "{\"rpm\":\u00a08}", `found "\u00a0" at byte 7`},
		{FormTelemetry, "\xff\xfe{\x00}\x00", "UTF-16"},
		{FormTelemetry, "{\x00}\x00", "UTF-16"},
		{FormTelemetry, "\x00{\x00}", "UTF-16"},
		{FormTelemetry, "\x1f\x8b\x08\x00", "gzip"},
		{FormTelemetry, `{"a":` + strings.Repeat("[", 1<<20), "limit of 32 levels at byte 36"},
		{FormPlant, `{"deviceCode":"A"}`, `"data" is missing`},
		{FormPlant, `{"deviceCode":"A","data":[]}`, `"data" is empty at byte 25`},
		{FormPlant, `{"deviceCode":"A","data":{}}`, `"data" is empty`},
		{FormPlant, `{"deviceCode":"A","data":null}`, `"data" is empty`},
		{FormPlant, `{"deviceCode":"A","data":[{}]}`, `"data" is empty`},
		{FormPlant, `{"deviceCode":"A","data":[{"t":1},4]}`, `objects in "data", found "4" at byte 34`},
		{FormPlant, `[]`, "one object"},
		{FormGateway, `{}`, "no device"},
		{FormGateway, `{"A":7}`, `found "7" at byte 5`},
		{FormGateway, `{"A":[],"B":[]}`, "not split by device"},
		{FormUnknown, `{}`, "no payload form"},
	} {
		earlier := []model.Reading{{Key: "earlier"}}
		result, err := new(Parser).Parse(earlier, c.form, c.payload, defaults())
		if !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Parse(%.40q) = %v, want an error with %s", c.payload, err, c.want)
		}
		if !slices.Equal(result.Readings, earlier) {
			t.Errorf("Parse(%.40q) left the readings %v", c.payload, result.Readings)
		}
	}
}

func TestNestingUpToTheLimitIsTaken(t *testing.T) {
	nested := strings.Repeat("[", 31) + strings.Repeat("]", 31)
	check(t, FormTelemetry, defaults(), is(`{"a":`+nested+`}`, "a=json:"+nested))
}

func TestReportsOfOneParserDoNotDisturbEachOther(t *testing.T) {
	var parser Parser
	first, _ := parser.Parse(nil, FormPlant, `{deviceCode:A,ts:5,data:{point:1,t:[1, 2],u:null}}`, defaults())
	notes := slices.Clone(first.Notes)
	if _, err := parser.Parse(first.Readings, FormTelemetry, `[{"x":null,"y":1},3]`, defaults()); err == nil {
		t.Fatal("a bad report was taken")
	}
	second, _ := parser.Parse(first.Readings, FormPlant, `{data:{point:1,t:[3, 4]}}`, defaults())
	if got, want := describe(second.Readings), "t.1=json:[1,2] t.1=json:[3,4]"; got != want {
		t.Errorf("readings = %s, want %s", got, want)
	}
	if second.Code != "" || second.Notes != nil || second.BrokenClock != "" {
		t.Errorf("the first report shows in the second: %+v", second)
	}
	if diff := cmp.Diff(notes, first.Notes); diff != "" {
		t.Error(diff)
	}
}

func TestFormOfTopic(t *testing.T) {
	for topic, want := range map[string]struct {
		form    Form
		profile string
	}{
		TopicTelemetry: {FormTelemetry, ""}, TopicHTTP: {FormTelemetry, ""}, "v1/gateway/telemetry": {FormGateway, "default"},
		"client/device/opticalFiber": {FormPlant, "opticalFiber"}, "client/device/belt/east/2": {FormPlant, "belt"},
		"client/device/ambient/": {FormPlant, "ambient"}, "client/device/belts": {}, "client/device": {}, TopicTelemetry + "/x": {},
		"v2/t": {FormTelemetry, ""}, "v2/a/j": {FormAttributes, ""}, "v1/gateway/attributes": {FormGatewayAttributes, "default"},
		"v2/t/p": {FormProtobuf, ""}, "v2/r/res/p/7": {FormProtobuf, ""}, "v2/a/req/7": {},
	} {
		if form, profile := FormOfTopic(topic); form != want.form || profile != want.profile {
			t.Errorf("FormOfTopic(%q) = %v, %q; want %v", topic, form, profile, want)
		}
	}
}
