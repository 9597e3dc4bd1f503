package rest

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/latest/latesttest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/series/seriestest"
)

func telemetryOf(device uuid.UUID) string {
	return "GET /api/plugins/telemetry/DEVICE/" + device.String()
}

// newPumpFixture has a pump whose keys each have a point a second, from 1000 ms.
func newPumpFixture(t *testing.T) (f *fixture, pump uuid.UUID) {
	f = newFixture(t)
	history, newest := f.stores.Series, f.stores.Latest
	pump = f.addDevice(entity.Device{Name: "pump"}).ID
	var counts []model.Value
	for i := range int64(150) {
		counts = append(counts, model.Int(i))
	}
	for key, values := range map[string][]model.Value{
		"rpm":   {model.Int(1450), model.Int(1460), model.Int(1<<53 + 1)},
		"load":  {model.Float(21)},
		"on":    {model.Bool(true)},
		"a,b":   {model.String(`say "hi"`)},
		"state": {model.JSON(`{"valve":2}`)},
		"count": counts,
	} {
		for i, value := range values {
			at := int64(i+1) * int64(time.Second)
			seriestest.Write(t, history, pump, key, series.Point{Time: at, Value: value})
			latesttest.Write(t, newest, pump, latesttest.Values{key: {Time: at, Arrived: at, Value: value}})
		}
	}
	return f, pump
}

func TestTelemetryAnswers(t *testing.T) {
	f, pump := newPumpFixture(t)
	const values, all = "/values/timeseries?", "&startTs=0&endTs=9223372036854775807"
	for target, want := range map[string]string{
		"/keys/timeseries":  `["a,b","count","load","on","rpm","state"]`,
		values + "keys=rpm": `{"rpm":[{"ts":3000,"value":"9007199254740993"}]}`,
		values + "keys=load,on&keys=state": `{"load":[{"ts":1000,"value":"21.0"}],"on":[{"ts":1000,"value":"true"}],` +
			`"state":[{"ts":1000,"value":"{\"valve\":2}"}]}`,
		values + "keys=load,on,rpm,state&useStrictDataTypes=true": `{"load":[{"ts":1000,"value":21.0}],"on":[{"ts":1000,"value":true}],` +
			`"rpm":[{"ts":3000,"value":9007199254740993}],"state":[{"ts":1000,"value":{"valve":2}}]}`,
		values + "keys=rpm&key=a,b&key=on":                             `{"a,b":[{"ts":1000,"value":"say \"hi\""}],"on":[{"ts":1000,"value":"true"}]}`,
		values + "keys=count&endTs=2000":                               `{"count":[{"ts":150000,"value":"149"}]}`,
		values + "keys=rpm,none&startTs=0&endTs=3000":                  `{"rpm":[{"ts":2000,"value":"1460"},{"ts":1000,"value":"1450"}]}`,
		values + "keys=rpm&orderBy=asc&limit=1" + all:                  `{"rpm":[{"ts":1000,"value":"1450"}]}`,
		values + "keys=rpm&agg=AVG&limit=1&orderBy=ASC" + all:          `{"rpm":[{"ts":1000,"value":"1450"}]}`,
		values + "keys=" + all:                                         `{}`,
		values + "keys=rpm&agg=AVG&interval=9000&startTs=0&endTs=3000": `{"rpm":[{"ts":1500,"value":"1455.0"}]}`,
		values + "keys=rpm&agg=COUNT&intervalType=MONTH&timeZone=Asia/Shanghai&startTs=0&endTs=3000000000&useStrictDataTypes=true": `{"rpm":[{"ts":1324800000,"value":3}]}`,
	} {
		if got := strings.TrimSpace(f.admin.send(telemetryOf(pump)+target, "").want(200).Body.String()); got != want {
			t.Errorf("%s:\n got %s\nwant %s", target, got, want)
		}
	}

	f.admin.send(telemetryOf(pump)+values, "").want(200, `"a,b":`, `"count":`, `"state":`)
	if body := f.admin.send(telemetryOf(pump)+values+"keys=count"+all, "").Body.String(); strings.Count(body, `"ts"`) != 100 {
		t.Errorf("without a limit, the answer is not 100 points: %s", body)
	}
	before := time.Now().UnixMilli()
	missing := f.admin.send(telemetryOf(pump)+values+"keys=none", "").want(200, `"value":null`)
	if ts := must(strconv.ParseInt(missing.at("none.0.ts"), 10, 64)); ts < before {
		t.Errorf("a key without a value is dated %d; want now", ts)
	}
	silent := telemetryOf(f.addDevice(entity.Device{Name: "silent"}).ID)
	f.run([]exchange{{f.admin, silent + "/keys/timeseries", "", 200, "[]"}, {f.admin, silent + values, "", 200, "{}"}})
}

func TestTelemetryRefusalsAreBareText(t *testing.T) {
	f, pump := newPumpFixture(t)
	ranged, unknown := telemetryOf(pump)+"/values/timeseries?keys=rpm&startTs=0&endTs=20000", uuid.New()
	for _, e := range []exchange{
		{f.admin, ranged + "&limit=1000001", "", 400, "limit must be from 1 to 1000000"},
		{f.admin, ranged + "&limit=0", "", 400, "limit must be"},
		{f.admin, ranged + "&limit=many", "", 400, "limit: "},
		{f.admin, ranged + "&orderBy=up", "", 400, "orderBy"},
		{f.admin, ranged + "&agg=MEDIAN", "", 400, "agg "},
		{f.admin, ranged + "&agg=SUM&interval=1", "", 400, "the range makes over 10000 buckets"},
		{f.admin, strings.Replace(ranged, "DEVICE", "PUMP", 1), "", 400, "entityType"},
		{f.admin, "GET /api/plugins/telemetry/DEVICE/7/keys/timeseries", "", 400, "id: "},
		{f.admin, telemetryOf(unknown) + "/keys/timeseries", "", 404, "Device with id [" + unknown.String()},
	} {
		if body := e.as.send(e.line, "").want(e.status).Body.String(); !strings.HasPrefix(body, e.holds) {
			t.Errorf("%s: body %s; want it to begin with %s", e.line, body, e.holds)
		}
	}
}
