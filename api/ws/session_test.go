package ws

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

const followPump = `"type":"TIMESERIES","cmdId":1,PUMP`

func (f *fixture) following(token string) client {
	f.t.Helper()
	c := f.dial(token).command(followPump)
	c.want(`"errorCode":0`)
	return c
}

func (f *fixture) publish(ts int, value model.Value) {
	f.Live.Publish(live.Update{Topic: f.pumpTopic(), Values: []model.Datum{{Key: "k", Ts: int64(ts), Value: value}}})
}

func TestLogin(t *testing.T) {
	f := newFixture(t)
	const login = `{"authCmd":{"cmdId":0,"token":%q},"cmds":[{` + followPump + `}]}`
	f.dial("").send(login, f.token).want(`"subscriptionId":1,"errorCode":0`)
	f.dial("").command(followPump).wantClosed(1008, "authCmd")
	f.dial("").send(login, "nonsense").wantClosed(1007, "token")
	f.dial("nonsense").wantClosed(1011, "token")
	key := must(f.Auth.IssueAPIKey(t.Context(), must(f.Auth.UserByEmail(t.Context(), "admin@example.com")), "test"))
	f.dial(key).wantClosed(1011, "token")
}

// expiring signs the administrator's token again, with another end.
func (f *fixture) expiring(at time.Time) string {
	var key struct{ Secret []byte }
	f.check(f.db.Read(f.t.Context()).Table("signing_key").Take(&key).Error)
	claims := jwt.MapClaims{}
	token, _, err := jwt.NewParser().ParseUnverified(f.token, claims)
	f.check(err)
	claims["exp"] = at.Unix()
	return must(token.SignedString(key.Secret))
}

func TestASessionEndsWithItsToken(t *testing.T) {
	f := newFixture(t)
	f.dial(f.expiring(time.Now().Add(-time.Second))).wantClosed(1011, "expired")
	lasting := f.following(f.token)
	end := time.Now().Add(4 * time.Second).Truncate(time.Second)
	f.following(f.expiring(end)).wantClosed(1008, "expired")
	if time.Now().Before(end) {
		t.Error("the session ended before its token")
	}
	lasting.wantNothing()
}

func TestLoginMustComeSoon(t *testing.T) {
	newFixture(t, func(timing *timing) { timing.login = time.Millisecond }).dial("").wantClosed(1008, "authCmd")
}

func TestFrameSizeLimits(t *testing.T) {
	f := newFixture(t)
	f.dial("").send("{}%s", strings.Repeat(" ", maxLoginFrameBytes)).wantClosed(websocket.StatusMessageTooBig, "")
	c := f.dial("").send(`{"authCmd":{"token":%q}}`, f.token).send("{}%s", strings.Repeat(" ", maxFrameBytes-2))
	c.wantNothing()
	c.send("{}%s", strings.Repeat(" ", maxFrameBytes)).wantClosed(websocket.StatusMessageTooBig, "")
}

func TestPingsKeepAReaderAndDropASilentPeer(t *testing.T) {
	f := newFixture(t, func(timing *timing) { timing.pingEvery, timing.patience = 10*time.Millisecond, 2*time.Second })
	reader := f.following(f.token)
	heard := make(chan string)
	go func() { text, _ := reader.read(); heard <- text }()
	silent := f.dial(f.token).command(`"type":"ATTRIBUTES","cmdId":1,PUMP`)
	silent.want()
	f.await("the silent peer is dropped", func() bool { return !f.Live.Watched(live.Topic{Kind: live.Attributes, ID: f.pump.ID}) })
	f.save(f.pump, "rpm", noon, model.Int(1480))
	if text := <-heard; !strings.Contains(text, "1480") {
		t.Errorf("the reader got %q", text)
	}
}

// The publisher here is the test itself: had a full socket held it up, it would never get to the end.
func TestReaderThatStopsIsDroppedAndHoldsNobodyUp(t *testing.T) {
	f := newFixture(t)
	stopped, steady := f.following(f.token), f.following(f.token)
	const updates = 160
	value := model.String(strings.Repeat("x", 3*maxQueueBytes/updates))
	for i := range updates {
		f.publish(i, value)
		steady.want(fmt.Sprintf(`"latestValues":{"k":%d}`, i))
	}
	if got := stopped.wantClosed(1008, "read faster"); got >= updates {
		t.Errorf("the reader that stopped got all %d updates", got)
	}
	steady.wantNothing()
}

func TestQueueLengthIsTheTenantsLimit(t *testing.T) {
	f := newFixture(t)
	f.limit(`{"wsMsgQueueLimitPerSession":3}`)
	c := f.following(f.token)
	for i := range 10 {
		f.publish(i, model.Int(1))
		c.want()
	}
	// Less than the limit in bytes, and more than a socket holds.
	value := model.String(strings.Repeat("x", 1<<20))
	for i := range 15 {
		f.publish(10+i, value)
	}
	c.wantClosed(1008, "read faster")
}

func TestShutdownEndsEvenABlockedWrite(t *testing.T) {
	f := newFixture(t, func(timing *timing) { timing.patience = time.Hour })
	idle := f.dial(f.token)
	idle.wantNothing()
	blocked := f.following(f.token)
	f.publish(1, model.String(strings.Repeat("x", maxQueueBytes/2)))
	_, _, err := blocked.Reader(t.Context()) // the frame has begun
	f.check(err)
	f.shutDown()
	idle.wantClosed(websocket.StatusGoingAway, "shutting down")
	f.awaitIdle()
}

func TestTenantsLimits(t *testing.T) {
	f := newFixture(t)
	f.limit(`{"maxWsSessionsPerRegularUser":2,"maxWsSessionsPerCustomer":1,"maxWsSubscriptionsPerTenant":2,"wsUpdatesPerSessionRateLimit":"2:3600"}`)
	first, second := f.following(f.token), f.following(f.token)
	f.dial(f.token).wantClosed(1008, "2 sessions for one user")
	_, driver := f.addCustomer("haulier")
	f.dial(driver).wantNothing()
	f.dial(driver).wantClosed(1008, "1 sessions for one customer")

	const another = `"type":"ATTRIBUTES","cmdId":2,PUMP`
	first.command(another).want(`"errorCode":2`, "2 subscriptions for one tenant")
	second.command(followPump + `,"unsubscribe":true`).wantNothing()
	first.command(another).want(`"errorCode":0`)

	for i := range 5 {
		f.publish(i, model.Int(1))
	}
	first.want(`"k":0`)
	first.want(`"k":1`)
	first.want(`"subscriptionId":1,"errorCode":34`)
	first.wantNothing()
}

func TestOthersAreRefused(t *testing.T) {
	f := newFixture(t)
	f.save(f.pump, "rpm", noon, model.Int(1480))
	_, stranger := f.addUser("stranger@example.com", must(f.Entities.CreateTenant(t.Context(), "Brewery")), uuid.Nil)
	_, driver := f.addCustomer("haulier")
	for _, token := range []string{stranger, driver} {
		c := f.dial(token)
		for _, commandType := range []string{typeTimeseries, typeAttributes, typeHistory, typeAlarmStatus} {
			c.command(`"type":%q,PUMP,"keys":"rpm","originatorId":{"entityType":"DEVICE","id":"%s"}`, commandType, f.pump.ID).want(`"errorCode":3`, "!1480")
		}
		c.command(`"type":"ENTITY_DATA",%s,%s`, pumpsQuery, latestRPM).want(`"data":{"data":[]`)
		if f.Live.Watched(f.pumpTopic()) {
			t.Error("the pump is watched")
		}
	}
}

func TestALostPermissionEndsASubscription(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	customer, driver := f.addCustomer("haulier")
	f.pump.CustomerID = customer
	f.pump = must(f.Entities.Devices.Save(ctx, f.admin, f.pump))
	leaver, leaverToken := f.addUser("leaver@example.com", f.admin.TenantID, uuid.Nil)
	unassigned, deleted, admin := f.following(driver), f.following(leaverToken), f.following(f.token)
	table := f.dial(driver).command(`"type":"ENTITY_DATA",%s,%s`, pumpsQuery, latestRPM)
	table.want(f.pump.ID.String())

	f.pump.CustomerID = uuid.Nil
	must(f.Entities.Devices.Save(ctx, f.admin, f.pump))
	unassigned.want(`"subscriptionId":1,"errorCode":3`)
	table.want(`"data":{"data":[]`)
	f.save(f.pump, "rpm", noon, model.Int(1480))
	admin.want("1480")
	unassigned.wantNothing()
	table.wantNothing()

	f.check(f.Entities.Users.Delete(ctx, f.admin, leaver.ID))
	deleted.wantClosed(1008, "revoked")
	f.check(f.Auth.SetPassword(ctx, "haulier@example.com", "another "+password))
	unassigned.wantClosed(1008, "revoked")
	f.check(f.Entities.Devices.Delete(ctx, f.admin, f.pump.ID))
	for text := ""; !strings.Contains(text, `"errorCode":3`); { // the deletion of its values may come first
		text = admin.want()
	}
}

// BenchmarkFanOut sends updates of three values to 100 connections, whose readers share the machine.
func BenchmarkFanOut(b *testing.B) {
	const subscribers, burst = 100, 100
	f := newFixture(b, func(timing *timing) { timing.checkEvery = New(nil).timing.checkEvery })
	var unread sync.WaitGroup
	for range subscribers {
		c := f.following(f.token)
		go func() {
			for {
				if _, _, err := c.Read(b.Context()); err != nil {
					return
				}
				unread.Done()
			}
		}()
	}
	var ts int64
	var publishing time.Duration
	for b.Loop() {
		unread.Add(subscribers * burst)
		began := time.Now()
		for range burst {
			ts++
			f.Live.Publish(live.Update{Topic: f.pumpTopic(), Values: []model.Datum{
				{Key: "rpm", Ts: ts, Value: model.Int(ts)}, {Key: "flow", Ts: ts, Value: model.Float(21.5)}, {Key: "on", Ts: ts, Value: model.Bool(true)},
			}})
		}
		publishing += time.Since(began)
		unread.Wait()
	}
	b.ReportMetric(float64(ts*subscribers)/b.Elapsed().Seconds(), "frames/s")
	b.ReportMetric(float64(publishing)/float64(ts*subscribers), "publisher-ns/subscriber")
}
