package rest

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/event"
)

func TestWritingAndDeletingTimeSeries(t *testing.T) {
	f := newFixture(t)
	silo := "/api/plugins/telemetry/ASSET/" + must(f.Entities.Assets.Save(t.Context(), auth.Internal(f.tenant), entity.Asset{Name: "silo"})).ID.String()
	write, remove := "POST "+silo+"/timeseries/ANY?scope=ANY", "DELETE "+silo+"/timeseries/delete?keys=level"
	newest := "GET " + silo + "/values/timeseries?useStrictDataTypes=true&keys=level"
	history := newest + "&startTs=-9000&endTs=9999999999999"
	f.run([]exchange{
		{f.admin, write, `[{"ts":1000,"values":{"level":"21.5","code":"007"}},{"ts":"3000","values":{level:3}},{"ts":2000,"values":{"level":2}}]`, 200, ""},
		{f.admin, history, "", 200, `{"level":[{"ts":3000,"value":3},{"ts":2000,"value":2},{"ts":1000,"value":21.5}]}`},
		{f.admin, newest + ",code", "", 200, `{"code":[{"ts":1000,"value":"007"}],"level":[{"ts":3000,"value":3}]}`},

		{f.admin, write, ``, 400, "body"},
		{f.admin, write, `{}`, 400, "there are no readings"},
		{f.admin, write, `{"level":`, 400, "byte"},
		{f.admin, write, `{"level":9,"load":null}`, 400, `"load" is null`},
		{f.admin, write, `{"level":9," ":1}`, 400, "blank key"},
		{f.admin, write, `{"level":9,"` + strings.Repeat("k", 256) + `":1}`, 400, "limit of 255 bytes"},
		{f.admin, write, `[{"level":9},{"ts":1767225600000000,"values":{"level":9}}]`, 400, `ts "1767225600000000" is not a time that can be stored`},
		{f.admin, write, `{"ts":"noon","values":{"level":9}}`, 400, "epoch milliseconds"},
		{f.admin, "POST " + silo + "/timeseries/ANY/-1", `{"level":9}`, 400, "ttl: "},
		{f.stranger, write, `{"level":9}`, 403, ""},
		{f.customerUser, write, `{"level":9}`, 403, ""},
		{f.stranger, remove + "&deleteAllDataForKeys=true", "", 403, ""},
		{f.admin, remove + "&startTs=0", "", 400, "startTs and endTs"},
		{f.admin, remove + "&startTs=9&endTs=1", "", 400, "swap them"},
		{f.admin, "DELETE " + silo + "/timeseries/delete?deleteAllDataForKeys=true", "", 400, "keys is empty"},
		{f.admin, history, "", 200, `[{"ts":3000,"value":3},{"ts":2000,"value":2},{"ts":1000,"value":21.5}]`},

		{f.admin, remove + "&startTs=3000&endTs=3001&deleteLatest=false", "{}", 200, ""},
		{f.admin, newest, "", 200, `"value":3}`},
		{f.admin, remove + "&startTs=2000&endTs=4000&rewriteLatestIfDeleted=true", "", 200, ""},
		{f.admin, newest, "", 200, `[{"ts":1000,"value":21.5}]`},
		{f.admin, "POST " + silo + "/timeseries/ANY/9223372036854775807", `[{"level":4},{"ts":9000000000000,"values":{"level":5}}]`, 200, ""},
		{f.admin, remove + "&deleteAllDataForKeys=true", "", 200, ""},
		{f.admin, history, "", 200, `{"level":[{"ts":9000000000000,"value":5}]}`},
		{f.admin, "DELETE " + silo + "/timeseries/delete?key=code&deleteAllDataForKeys=true", "", 200, ""},
		{f.admin, "GET " + silo + "/keys/timeseries", "", 200, `["level"]`},
	})

	var told []string
	for _, e := range must(event.Pending(t.Context(), f.db, 0, 1, 100)) {
		if strings.HasPrefix(e.Type, "TIMESERIES") {
			told = append(told, e.Type+" "+e.Data)
		}
	}
	if len(told) != 6 || !strings.HasPrefix(told[0], `TIMESERIES_UPDATED {"timeseries":[{"ts":1000,"values":{"code":"007","level":21.5}},`) ||
		told[1] != `TIMESERIES_DELETED {"endTs":3001,"startTs":3000,"timeseries":["level"]}` {
		t.Errorf("the events are %q", told)
	}
}
