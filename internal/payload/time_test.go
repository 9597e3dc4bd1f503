package payload

import (
	"strings"
	"testing"
)

func timed(ts string) string { return `{"ts":` + ts + `,"values":{"v":1}}` }

func TestTimesAreReadInAnyUnit(t *testing.T) {
	check(t, FormTelemetry, defaults(),
		is(timed(`1780000099500`), "v=int:1@-500ms"),
		is(timed(`"1780000099500"`), "v=int:1@-500ms"),
		is(timed(`1780000099500.75`), "v=int:1@-500ms"),
		is(timed(`1.7800000995E12`), "v=int:1@-500ms"),
		is(timed(`1780000102000`), "v=int:1@2s"),
		is(timed(`1780086500000`), "v=int:1@24h0m0s"),
		is(timed(`1780000099`), "v=int:1@-1s", "size: seconds"),
		is(timed(`1780000099.1`), "v=int:1@-900ms", "size: seconds"),
		is(timed(`1780000099.9999999991`), "v=int:1@-1ns", "size: seconds"),
		is(timed(`1780000099999999`), "v=int:1@-1µs", "size: microseconds"),
		is(timed(`1780000099999999999`), "v=int:1@-1ns", "size: nanoseconds"),
		is(timed(`"2026-05-28T22:28:19.75+02:00"`), "v=int:1@-250ms"),
		is(timed(`"2026-05-28 20:28:19z"`), "v=int:1@-1s"),
		is(timed(`"2026-05-29T01:58:19+0530"`), "v=int:1@-1s"),
		is(timed(`"2026-05-28 17:28:19-03"`), "v=int:1@-1s"),
	)
}

func TestABrokenClockGivesTheArrivalTime(t *testing.T) {
	for fault, times := range map[string][]string{
		"before 2000":      {`0`, `-5`, `73000`, `946684799999`, `"1970-01-01T00:00:09Z"`, `"0001-01-01T00:00:00Z"`},
		"over a day ahead": {`1780086500001`, `2127000000`, `99999999999`, `99999999999999999999`, `1e300`, `"9999-01-01T00:00:00Z"`},
	} {
		for _, ts := range times {
			check(t, FormTelemetry, defaults(), is("["+timed(ts)+","+timed(ts)+"]", "v=int:1 v=int:1@1ns", fault))
			if got := mustParse(t, FormTelemetry, timed(ts), defaults()).BrokenClock; !strings.Contains(got, fault) {
				t.Errorf("ts %s: BrokenClock = %q, want %q", ts, got, fault)
			}
		}
	}
}

func TestATsThatIsNoTimeIsFlagged(t *testing.T) {
	for _, ts := range []string{`null`, `true`, `""`, `"noon"`, `NaN`, `1e999`, `[1]`, `"2026-05-28T20:28:19"`} {
		result := mustParse(t, FormTelemetry, timed(ts), defaults())
		if !strings.Contains(result.BadTime, "is not a time") || result.BrokenClock != "" || describe(result.Readings) != "v=int:1" {
			t.Errorf("ts %s: %+v", ts, result)
		}
	}
}

func TestADeclaredUnitIsNotSecondGuessed(t *testing.T) {
	options := defaults()
	options.TimeUnit = "s"
	check(t, FormTelemetry, options, is(timed(`1780000099`), "v=int:1@-1s"))
	options.TimeUnit = "ms"
	const want = `ts "1780000099" is before 2000 in milliseconds, the profile's time unit`
	if result := mustParse(t, FormTelemetry, timed(`1780000099`), options); result.BadTime != want || describe(result.Readings) != "v=int:1" {
		t.Errorf("got %+v, want BadTime %s", result, want)
	}
}

func TestAFlatTsIsATimeOnlyIfPlausible(t *testing.T) {
	check(t, FormTelemetry, defaults(),
		is(`{"v":1,"ts":1780000099000}`, "v=int:1@-1s"),
		is(`{"ts":"2026-05-28T20:28:19Z","v":1}`, "v=int:1@-1s"),
		is(`{"ts":36.5,"v":1}`, "ts=float:36.5 v=int:1", "ordinary key"),
		is(`{"ts":"high","v":1}`, "ts=text:high v=int:1", "ordinary key"),
		is(`{"ts":1780000099000}`, "ts=int:1780000099000"),
	)
}
