package ws

import (
	"encoding/json"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

func TestLatestValuesThenChanges(t *testing.T) {
	f := newFixture(t)
	f.save(f.pump, "rpm", noon, model.Int(1480))
	c := f.dial(f.token).command(`"type":"TIMESERIES","cmdId":1,PUMP,"scope":"LATEST_TELEMETRY"`)
	c.want(`{"subscriptionId":1,"errorCode":0,"errorMsg":null,"data":{"rpm":[[1767268800000,"1480"]]},"latestValues":{"rpm":1767268800000}}`)

	c.command(`"type":"TIMESERIES","cmdId":1,PUMP,"keys":"flow,head"`).want(`"flow":[[`, `,null]]`, "!rpm")
	f.save(f.pump, "rpm", noon+1, model.Int(1490))
	f.save(f.pump, "flow", noon+2, model.Float(1e7))
	c.want(`"data":{"flow":[[1767268800002,"1.0E7"]]}`)

	c.send(`{"tsSubCmds":[{"cmdId":1,"unsubscribe":true}]}`).wantNothing()
	if f.Live.Watched(f.pumpTopic()) {
		t.Error("the pump is still watched")
	}
}

func TestAValueGoesBackOnlyIfTheStoreDid(t *testing.T) {
	f := newFixture(t)
	present := time.Now().UnixMilli()
	f.save(f.pump, "rpm", noon, model.Int(2))
	f.save(f.pump, "flow", present+time.Hour.Milliseconds(), model.String("fast clock"))
	c := f.dial(f.token).command(`"type":"TIMESERIES","cmdId":1,PUMP`)
	c.want("fast clock")

	// Publishers that were overtaken.
	f.Live.Publish(live.Update{Topic: f.pumpTopic(), Values: []model.Datum{{Key: "rpm", Ts: noon - 1, Value: model.Int(1)}}})
	f.Live.Publish(live.Update{Topic: f.pumpTopic(), Values: []model.Datum{{Key: "rpm", Ts: noon, Value: model.Int(2)}}})
	f.save(f.pump, "flow", present+time.Minute.Milliseconds(), model.String("clock set"))
	c.want("clock set", "!rpm")
}

func TestNothingFallsBetweenFirstValuesAndChanges(t *testing.T) {
	const writes, readers = 600, 12
	// The clients answer no ping until their turn to be read.
	f := newFixture(t, func(timing *timing) { timing.patience = time.Hour })
	f.save(f.pump, "count", noon, model.Int(0))
	var writer sync.WaitGroup
	defer writer.Wait()
	var clients []client
	for range readers {
		clients = append(clients, f.dial(f.token))
	}
	progress := make(chan struct{}, readers)
	writer.Go(func() {
		for i := range int64(writes) {
			// Four to a millisecond, so that times alone cannot order them.
			reading := model.Reading{Key: "count", Time: noon*int64(time.Millisecond) + (i+1)*250_000, Value: model.Int(i + 1)}
			if err := f.Readings.Save(t.Context(), f.admin, idOf(f.pump), []model.Reading{reading}); err != nil {
				t.Error(err)
			}
			if i%(writes/readers) == 0 {
				progress <- struct{}{}
			}
		}
	})
	for _, c := range clients {
		<-progress
		c.command(`"type":"TIMESERIES","cmdId":1,PUMP`)
	}
	for _, c := range clients {
		var first valuesReply
		f.check(json.Unmarshal([]byte(c.want()), &first))
		for count := must(strconv.Atoi(first.Data["count"][0][1].(string))); count < writes; count++ {
			c.want(fmt.Sprintf(`,"%d"]]`, count+1))
		}
	}
}

func TestHistoryAndWindows(t *testing.T) {
	f := newFixture(t)
	for i := range int64(4) {
		f.save(f.pump, "rpm", noon+1000*i, model.Int(10*i))
	}
	c := f.dial(f.token)
	c.send(`{"historyCmds":[{"cmdId":1,PUMP,"keys":"rpm,none","startTs":%d,"endTs":%d,"limit":2}]}`, noon, noon+3000).
		want(`"data":{"rpm":[[1767268802000,"20"],[1767268801000,"10"]]},"latestValues":{"rpm":1767268802000}`)
	c.command(`"type":"TIMESERIES_HISTORY","cmdId":1,PUMP,"keys":"rpm","startTs":%d,"endTs":%d,"agg":"AVG","interval":2000`, noon, noon+4000).
		want(`"rpm":[[1767268801000,"5.0"],[1767268803000,"25.0"]]`)

	c.command(`"type":"TIMESERIES","cmdId":2,PUMP,"keys":"rpm","startTs":%d,"timeWindow":2000`, noon).
		want(`"rpm":[[1767268801000,"10"],[1767268800000,"0"]]`)
	c.want(`"rpm":[[1767268802000,"20"],[1767268803000,"30"]]`)
	f.save(f.pump, "rpm", noon+4000, model.Int(40))
	c.want(`"rpm":[[1767268804000,"40"]]`)
}

func TestAttributesByScope(t *testing.T) {
	f := newFixture(t)
	f.set(model.ServerScope, "site", model.String("north"))
	f.set(model.SharedScope, "maxRpm", model.Int(1500))
	shared := f.dial(f.token).command(`"type":"ATTRIBUTES","cmdId":1,PUMP,"scope":"SHARED_SCOPE"`)
	shared.want(`"maxRpm":[[`, `"1500"]]`, "!site")
	all := f.dial(f.token).send(`{"attrSubCmds":[{"cmdId":1,PUMP,"keys":"site,none"}]}`)
	all.want(`"north"`, "!maxRpm", "!none")

	f.set(model.ServerScope, "site", model.String("south"))
	all.want(`"south"`)
	f.set(model.SharedScope, "site", model.String("east"))
	all.want(`"east"`)
	shared.want(`"east"`)
	f.check(f.Attributes.Delete(t.Context(), f.admin, idOf(f.pump), model.SharedScope, []string{"site"}))
	all.want(`"south"`)
	shared.want(`"data":{"site":[[0,""]]}`)
}
