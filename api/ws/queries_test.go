package ws

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

const (
	pumpsFilter = `"entityFilter":{"type":"deviceType","deviceTypes":["pumps"]}`
	pumpsQuery  = `"query":{` + pumpsFilter + `,"pageLink":{"pageSize":10,"dynamic":true},"entityFields":[{"type":"ENTITY_FIELD","key":"name"}]}`
	latestRPM   = `"latestCmd":{"keys":[{"type":"TIME_SERIES","key":"rpm"},{"type":"SERVER_ATTRIBUTE","key":"site"}]}`
)

func rerunOften(timing *timing) { timing.rerunEvery = 20 * time.Millisecond }

func TestEntityDataFollowsLatestValues(t *testing.T) {
	f := newFixture(t, rerunOften)
	f.save(f.pump, "rpm", noon, model.Int(1480))
	c := f.dial(f.token).command(`"type":"ENTITY_DATA","cmdId":2,%s,%s`, pumpsQuery, latestRPM)
	c.want(`{"cmdId":2,"cmdUpdateType":"ENTITY_DATA","errorCode":0,"errorMsg":null,"data":{"data":[`, `"value":"pump"`,
		`"rpm":{"ts":1767268800000,"value":"1480"}`, `"site":{"ts":0,"value":""}`, `"update":null,"allowedEntities":10000`)

	f.save(f.pump, "flow", noon, model.Int(3))
	f.save(f.pump, "rpm", noon+1, model.Int(1490))
	c.want(`"data":null,"update":[{"entityId":{"entityType":"DEVICE","id":"` + f.pump.ID.String() + `"},"latest":{"TIME_SERIES":{"rpm":{"ts":1767268800001,"value":"1490"}}}`)
	f.set(model.SharedScope, "site", model.String("south"))
	f.set(model.ServerScope, "site", model.String("north"))
	c.want(`"latest":{"SERVER_ATTRIBUTE":{"site":`, `"north"`)

	spare := f.addDevice("spare", uuid.Nil)
	c.want(`"totalElements":2`, `"spare"`, `"1490"`)
	f.save(spare, "rpm", noon, model.Int(5))
	c.want(spare.ID.String(), `"value":"5"`)

	c.send(`{"entityDataUnsubscribeCmds":[{"cmdId":2}]}`).wantNothing()
	f.save(f.pump, "rpm", noon+2, model.Int(1500))
	c.wantNothing()
}

func TestEntityDataReadsHistory(t *testing.T) {
	f := newFixture(t)
	for i := range int64(4) {
		f.save(f.pump, "rpm", noon+1000*i, model.Int(10*i))
	}
	c := f.dial(f.token).command(`"type":"ENTITY_DATA",%s`, pumpsQuery)
	c.want(`"totalElements":1`)
	again := func(format string, args ...any) client {
		return c.command(`"type":"ENTITY_DATA","query":null,`+format, args...)
	}

	again(`"historyCmd":{"keys":["rpm","none"],"startTs":%d,"endTs":%d,"fetchLatestPreviousPoint":true}`, noon+1500, noon+2500).
		want(`"data":null`, `"timeseries":{"none":[],"rpm":[{"ts":1767268802000,"value":"20"},{"ts":1767268801000,"value":"10"}]}`)
	again(`"aggHistoryCmd":{"startTs":%d,"endTs":%d,"keys":[{"id":1,"key":"rpm","agg":"SUM","previousStartTs":%d,"previousEndTs":%[1]d},{"id":2,"key":"none","agg":"COUNT"}]}`, noon+2000, noon+4000, noon).
		want(`"1":{"current":{"ts":1767268803000,"value":"50"},"previous":{"ts":1767268801000,"value":"10"}}`, `"2":{"current":{"ts":1767268803000,"value":"0"},"previous":null}`)

	again(`"aggTsCmd":{"startTs":%d,"timeWindow":4000,"keys":[{"id":1,"key":"rpm","agg":"MAX"}]},"tsCmd":{"keys":["rpm"],"startTs":%d,"timeWindow":1000}`, noon, noon+2000)
	c.want(`"aggLatest":{"1":{"current":{"ts":1767268802000,"value":"30"}`, `"timeseries":{}`)
	c.want(`"timeseries":{"rpm":[{"ts":1767268802000,"value":"20"}]},"aggLatest":{}`)
	c.want(`"timeseries":{"rpm":[{"ts":1767268803000,"value":"30"}]}`)
	f.save(f.pump, "rpm", noon+4000, model.Int(40))
	c.want(`"latest":{"TIME_SERIES":{"rpm":{"ts":1767268804000,"value":"40"}}}`)
	c.want(`"timeseries":{"rpm":[{"ts":1767268804000,"value":"40"}]}`)
}

func TestEntityCount(t *testing.T) {
	f := newFixture(t, rerunOften)
	c := f.dial(f.token).send(`{"entityCountCmds":[{"cmdId":3,"query":{%s}}]}`, pumpsFilter)
	c.want(`{"cmdId":3,"cmdUpdateType":"COUNT_DATA","errorCode":0,"errorMsg":null,"count":1}`)
	f.addDevice("spare", uuid.Nil)
	c.want(`"count":2`)
}

func (f *fixture) raise(alarmType string) uuid.UUID {
	return must(f.Alarms.Save(f.t.Context(), f.admin, alarm.Alarm{Type: alarmType, Originator: idOf(f.pump), Severity: "MAJOR"})).ID.ID
}

func TestAlarmSubscriptions(t *testing.T) {
	f := newFixture(t)
	const active = `"statusList":["ACTIVE"],"typeList":["Overheat"]`
	count := f.dial(f.token).command(`"type":"ALARM_COUNT","cmdId":1,"query":{%s}`, active)
	count.want(`{"cmdId":1,"cmdUpdateType":"ALARM_COUNT_DATA","errorCode":0,"errorMsg":null,"count":0}`)
	status := f.dial(f.token).command(`"type":"ALARM_STATUS","cmdId":1,"originatorId":{"entityType":"DEVICE","id":"%s"},"typeList":["Overheat"]`, f.pump.ID)
	status.want(`{"cmdId":1,"cmdUpdateType":"ALARM_STATUS","errorCode":0,"errorMsg":null,"active":false}`)
	list := f.dial(f.token).command(`"type":"ALARM_DATA","cmdId":1,"query":{%s,"pageLink":{"pageSize":10,%s},"entityFields":[{"type":"ENTITY_FIELD","key":"name"}]}`, pumpsFilter, active)
	list.want(`"cmdUpdateType":"ALARM_DATA"`, `"data":{"data":[]`, `"allowedEntities":10000,"totalEntities":1`)

	overheat := f.raise("Overheat")
	count.want(`"count":1`)
	status.want(`"active":true`)
	list.want(overheat.String(), `"originatorName":"pump"`)

	// Another alarm changes none of the answers, so the next messages tell of the clearing.
	other := f.dial(f.token).command(`"type":"ALARM_COUNT","query":{}`)
	other.want(`"count":1`)
	f.raise("Leak")
	other.want(`"count":2`)
	must(f.Alarms.Clear(t.Context(), f.admin, overheat))
	count.want(`"count":0`)
	status.want(`"active":false`)
	list.want(`"data":{"data":[]`)
}

func TestAlarmDataFollowsTheAlarmAndItsCustomer(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	const subscribe = `"type":"ALARM_DATA","cmdId":4,"query":{` + pumpsFilter + `,"pageLink":{"pageSize":10},"latestValues":[{"type":"TIME_SERIES","key":"rpm"}]}`
	customer, driverToken := f.addCustomer("haulier")
	_, strangerToken := f.addUser("stranger@example.com", must(f.Entities.CreateTenant(ctx, "Brewery")), uuid.Nil)
	f.save(f.pump, "rpm", noon, model.Int(1480))
	overheat := f.raise("Overheat")
	admin, driver, stranger := f.dial(f.token).command(subscribe), f.dial(driverToken).command(subscribe), f.dial(strangerToken).command(subscribe)
	admin.want(overheat.String(), `"status":"ACTIVE_UNACK"`, `"rpm":{"ts":1767268800000,"value":"1480"}`)
	driver.want(`"data":{"data":[]`, `"totalEntities":0`)
	stranger.want(`"data":{"data":[]`, `"totalEntities":0`)

	must(f.Alarms.Acknowledge(ctx, f.admin, overheat))
	admin.want(`"status":"ACTIVE_ACK"`)
	admin.send(`{"alarmDataUnsubscribeCmds":[{"cmdId":4}]}`).wantNothing()

	must(f.Entities.Devices.Assign(ctx, f.admin, f.pump.ID, entity.ToCustomer(customer)))
	driver.want(overheat.String(), `"totalEntities":1`)
	must(f.Entities.Devices.Unassign(ctx, f.admin, f.pump.ID))
	driver.want(`"data":{"data":[]`)
	admin.wantNothing()
	stranger.wantNothing()
}

func TestAStormOfAlarmsIsOneRoundOfQueries(t *testing.T) {
	f := newFixture(t, func(timing *timing) { timing.alarmPause = time.Hour })
	f.limit(`{"wsMsgQueueLimitPerSession":1}`)
	c := f.dial(f.token).command(`"type":"ALARM_COUNT","query":{}`)
	c.want(`"count":0`)
	f.raise("Overheat")
	c.want(`"count":1`)
	for i := range 20 {
		f.raise(fmt.Sprint("Leak ", i))
	}
	for range 100_000 {
		f.Live.Publish(live.Update{Topic: live.Topic{Kind: live.Alarms, ID: f.admin.TenantID}})
	}
	c.wantNothing()
}
