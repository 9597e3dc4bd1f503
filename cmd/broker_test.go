package cmd

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/outbox"
	"github.com/millrace/millrace/internal/servertest"
	"github.com/millrace/millrace/runtime"
)

const brokerConfig = `
brokers:
  - name: site
    url: mqtt://%s
    version: %s
    subscriptions: [{topic: "belts/${deviceName}/#", profile: belts}, {topic: "plant", profile: kilns}]
    commands: {topic: "belts/${deviceName}/command", replyTopic: "belts/${deviceName}/reply"}
`

// behindBroker is a Millrace behind Mosquitto.
type behindBroker struct {
	*process
	// field publishes and listens for all the devices.
	field paho.Client
}

func startBehindBroker(t *testing.T, version string) *behindBroker {
	t.Parallel()
	address := servertest.Start(t, servertest.Mosquitto).Address
	s := &behindBroker{
		process: startProcess(t, nil, "--config", writeConfig(t, fmt.Sprintf(brokerConfig, address, version))),
		field:   paho.NewClient(paho.NewClientOptions().AddBroker("tcp://" + address).SetAutoReconnect(false)),
	}
	s.awaitSubscribed()
	s.await(s.field.Connect())
	t.Cleanup(func() { s.field.Disconnect(0) })
	return s
}

func (s *behindBroker) awaitSubscribed() {
	apptest.Eventually(s.t, "Millrace has subscribed", func() bool { return strings.Contains(s.printed(), "connected to a broker") })
}

func (s *behindBroker) await(operation paho.Token) {
	if !operation.WaitTimeout(apptest.Patience) || operation.Error() != nil {
		s.t.Errorf("the broker gave no answer, or %v", operation.Error())
	}
}

// publish returns once the message, and all that the broker took before it, has been run.
func (s *behindBroker) publish(topic, message string, retain bool) {
	s.await(s.field.Publish(topic, 1, retain, message))
	mark := fmt.Sprint("mark", rand.Int())
	s.await(s.field.Publish("belts/"+mark, 1, false, "{}"))
	apptest.Eventually(s.t, "the broker's queue is empty", func() bool { return len(s.Traces("device="+mark)) > 0 })
	s.AwaitStored()
}

func TestNothingIsLostBehindABroker(t *testing.T) {
	for _, version := range []string{"3.1.1", "5"} {
		t.Run(version, func(t *testing.T) {
			const belts, kills, window = 8, 5, 16
			s, firstTs := startBehindBroker(t, version), time.Now().Add(-time.Hour).UnixMilli()
			var target, total atomic.Int64
			var publishing sync.WaitGroup
			var acknowledged [belts]int
			var done atomic.Bool
			for belt := range belts {
				publishing.Go(func() {
					for ; !done.Load(); acknowledged[belt] += window {
						for total.Load() > target.Load() && !done.Load() {
							time.Sleep(time.Millisecond)
						}
						var last paho.Token // the broker acknowledges in order
						for seq := acknowledged[belt]; seq < acknowledged[belt]+window; seq++ {
							last = s.field.Publish(fmt.Sprint("belts/belt", belt), 1, false, apptest.At(firstTs+int64(seq), `"seq":%d`, seq))
						}
						s.await(last)
						total.Add(window)
					}
				})
			}
			finish := sync.OnceFunc(func() { done.Store(true); publishing.Wait() })
			defer finish()
			random := rand.New(rand.NewPCG(3, 11))
			for range kills {
				killAt := total.Load() + 500 + random.Int64N(5000)
				target.Store(killAt + 3000) // these come while Millrace is away
				apptest.Eventually(t, "the load is on", func() bool { return total.Load() >= killAt })
				s.kill()
				s.start()
				s.awaitSubscribed()
			}
			finish()

			s.publish("belts/last", "{}", false)
			for belt, count := range acknowledged {
				points := s.Named(fmt.Sprint("belt", belt)).History("seq")
				if len(points) != count || string(points[count-1].Value) != fmt.Sprint(count-1) {
					t.Errorf("belt %d has %d points; the broker acknowledged %d reports", belt, len(points), count)
				}
			}
			s.stop()
		})
	}
}

func TestBenchBehindABroker(t *testing.T) {
	t.Parallel()
	address := servertest.Start(t, servertest.Mosquitto).Address
	const config = `brokers: [{name: bench, url: "mqtt://%s", subscriptions: [{topic: "v1/devices/${deviceName}/telemetry"}, {topic: client/device/ambient}]}]`
	s := &behindBroker{process: startProcess(t, nil, "--config", writeConfig(t, fmt.Sprintf(config, address)))}
	s.awaitSubscribed()
	for _, mode := range []string{"--gateway=false", "--gateway"} {
		expectOutput(t, s.client("bench", "--outside", "--mqtt", address, "--devices", "20", "--reports", "5000", mode), true, "5000 acknowledged and stored")
	}
}

func TestRetainedMessageMakesOnePointAcrossKills(t *testing.T) {
	s := startBehindBroker(t, "3.1.1")
	for _, rpm := range []string{"1", "2"} {
		s.publish("belts/one", `{"rpm":`+rpm+`}`, true)
		s.kill()
		s.start()
		s.awaitSubscribed()
	}
	s.publish("belts/two", `{"rpm":3}`, false)
	s.Named("one").HasHistory("rpm", "1 2")
	if traces := s.Traces("device=one"); len(traces) != 2 {
		t.Errorf("two messages left %d traces", len(traces))
	}
}

func TestReportsFromABrokerRunThroughThePipeline(t *testing.T) {
	s := startBehindBroker(t, "5")
	belts := s.AddProfile("belts", `{"noRegistration":true}`, apptest.Overheat)
	s.publish("belts/one", `{"temperature":20}`, false)
	unknown := s.LastTrace("one").Has(runtime.NormalizeIdentity, "FAILED", "device_not_configured")
	s.SetPipeline(belts, "{}")
	s.Expect("POST /workflow/trace/"+unknown.TraceID+"/replay", "{}", 200)
	s.AwaitStored()
	s.Named("one").HasHistory("temperature", "20")

	s.publish("plant", `{"deviceCode":" K1 ","data":{"temperature":900}}`, false)
	s.Expect("GET /api/tenant/devices?deviceName=K1", "", 200, `"type":"kilns"`)
	for topic, cause := range map[string]string{"plant": "missing_device_code", "belts/": "missing_device_code", "belts/<b>": "bad_device_code"} {
		s.publish(topic, `{"data":{"temperature":1}}`, false)
		if rows := s.Trace(s.Traces("limit=1&status=FAILED")[0].TraceID).Rows(); !strings.Contains(rows, cause) {
			t.Errorf("a report on %s did not fail with %s:\n%s", topic, cause, rows)
		}
	}

	s.Expect("POST /api/action", `{"name":"stop","alarmType":"Overheat","on":"RAISED","rpc":{"method":"stop","params":{}}}`, 200)
	s.await(s.field.Subscribe("belts/one/command", 1, func(field paho.Client, call paho.Message) {
		go field.Publish("belts/one/reply", 1, false, call.Payload())
	}))
	s.publish("belts/one", `{"temperature":90}`, false)
	apptest.Eventually(t, "the alarm's command is answered", func() bool {
		commands := s.LastTrace("one").Commands
		return len(commands) == 1 && commands[0].State == outbox.Sent
	})
}
