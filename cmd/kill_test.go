package cmd

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/db/sqlite"
	"github.com/millrace/millrace/internal/fieldbus/fieldbustest"
	"github.com/millrace/millrace/internal/outbox"
	"github.com/millrace/millrace/internal/payload"
)

// sensor publishes numbered reports, each once, and keeps the ledger of those that were acknowledged.
type sensor struct {
	*apptest.Device
	firstTs      int64
	next         atomic.Int64
	acknowledged []int
}

// isHot makes an alarm come and go every 200 reports.
func isHot(seq int) bool { return seq%200 >= 150 }

// publish goes on until the connection is lost or stop is closed.
func (s *sensor) publish(client paho.Client, total *atomic.Int64, stop <-chan struct{}) {
	type sent struct {
		seq int
		paho.Token
	}
	inFlight := make(chan sent, 32)
	// Not waited for: on a dead connection, Publish can block for long.
	go func() {
		for client.IsConnectionOpen() {
			seq := int(s.next.Add(1))
			report := apptest.At(s.firstTs+int64(seq), `"seq":%d,"temperature":%d`, seq, map[bool]int{true: 90, false: 20}[isHot(seq)])
			select {
			case inFlight <- sent{seq, client.Publish(payload.TopicTelemetry, 1, false, report)}:
			case <-stop:
				return
			}
		}
	}()
	var window []sent
	for {
		select {
		case report := <-inFlight:
			window = append(window, report)
			select {
			case <-report.Done():
				total.Add(1)
				continue
			case <-stop:
			}
		case <-stop:
		}
		break
	}
	for len(inFlight) > 0 {
		window = append(window, <-inFlight)
	}
	for _, report := range window {
		select {
		case <-report.Done():
			if report.Error() == nil {
				s.acknowledged = append(s.acknowledged, report.seq)
			}
		default:
		}
	}
}

// fleet is sensors under an alarm rule.
type fleet struct {
	*process
	sensors []*sensor
}

func newFleet(p *process) *fleet {
	f := &fleet{process: p}
	p.AddProfile("belts", `{"limitMs":5}`, apptest.Overheat)
	for i := range 8 {
		f.sensors = append(f.sensors, &sensor{Device: p.AddDevice(fmt.Sprint("belt ", i), "belts"), firstTs: time.Now().Add(-time.Hour).UnixMilli()})
	}
	return f
}

// underLoad calls interrupt once so many more reports have been acknowledged, while the sensors still publish.
func (f *fleet) underLoad(reports int, interrupt func()) {
	var total atomic.Int64
	var publishing sync.WaitGroup
	stop := make(chan struct{})
	for _, s := range f.sensors {
		client := s.Connect()
		publishing.Go(func() { s.publish(client, &total, stop) })
	}
	apptest.Eventually(f.t, "the load is on", func() bool { return total.Load() >= int64(reports) })
	interrupt()
	close(stop)
	publishing.Wait()
}

// checkLedger gives the number of stored reports and of alarms.
func (f *fleet) checkLedger() (reports, alarms int) {
	f.AwaitStored()
	f.Expect("POST /workflow/archive/run", "", 200)
	for _, s := range f.sensors {
		stored, points := map[int]bool{}, s.History("seq")
		raised, hot := 0, false
		for _, point := range points {
			seq := int(point.Ts - s.firstTs)
			if stored[seq] = string(point.Value) == fmt.Sprint(seq); isHot(seq) && !hot {
				raised++
			}
			hot = isHot(seq)
		}
		for _, seq := range s.acknowledged {
			if !stored[seq] {
				f.t.Fatalf("%s: report %d was acknowledged and is not stored", s.Name, seq)
			}
		}
		s.AwaitLatest("seq", string(points[len(points)-1].Value))
		if got := len(s.Alarms()); got != raised || raised == 0 {
			f.t.Errorf("%s has %d alarms; its readings call for %d", s.Name, got, raised)
		}
		if got := strings.Count(f.Expect("GET /workflow/archive?device="+s.ID, "", 200).Body, "\n"); got != len(points) {
			f.t.Errorf("%s has %d archived reports and %d stored ones", s.Name, got, len(points))
		}
		reports, alarms = reports+len(points), alarms+raised
	}
	return reports, alarms
}

func TestNothingIsLostOrDoubledBySIGKILL(t *testing.T) {
	t.Parallel()
	cable := fieldbustest.NewCable(t)
	cable.Plug()
	frames := cable.Collect()
	f := newFleet(startProcess(t, nil, "--archive-every", "150ms", "--config", writeConfig(t, "ports: [{name: siren, baud: 9600, path: "+cable.Path+"}]")))
	const sound = `{"name":"sound","alarmType":"Overheat","on":"RAISED","lifetimeMs":3600000,"unsafeToRepeat":true,"serial":{"port":"siren","text":"${alarmId}\n"}}`
	f.Expect("POST /api/action", sound, 200)

	random := rand.New(rand.NewPCG(20, 27))
	for range 20 {
		f.underLoad(200+random.IntN(5000), f.kill)
		f.start()
	}
	reports, alarms := f.checkLedger()
	t.Logf("%d reports and %d alarms", reports, alarms)
	checkCommands(f.process, alarms, frames)
	f.stop()

	database, err := sqlite.Open(t.Context(), filepath.Join(f.data, databaseFile))
	if err != nil {
		t.Fatal(err)
	}
	defer database.Close()
	for _, query := range []string{
		"SELECT count(*) FROM wf_instance_log WHERE status = 'SUCCESS'",
		"SELECT count(DISTINCT device_code || ' ' || first_ts) FROM wf_trace",
		"SELECT count(*) FROM wf_node_log WHERE node_code = 'PROCESS_ALARM'",
	} {
		var count int
		if err := database.Read(t.Context()).Raw(query).Scan(&count).Error; err != nil || count != reports {
			t.Errorf("%s gives %d, %v; want one for each of %d reports", query, count, err, reports)
		}
	}
}

// checkCommands wants a command for each alarm, each sent one on the line once, and no frame there twice.
func checkCommands(p *process, alarms int, frames func() string) {
	var commands []outbox.Command
	apptest.Eventually(p.t, "the outbox is empty", func() bool {
		commands = apptest.Call[struct{ Data []outbox.Command }](p.Server, "GET /api/commands?pageSize=100000", "").Data
		for _, command := range commands {
			if command.FinishedTime == 0 {
				return false
			}
		}
		return true
	})
	byAlarm, unknown := map[string]bool{}, 0
	for _, command := range commands {
		var frame struct{ Text string }
		if err := json.Unmarshal(command.Body, &frame); err != nil {
			p.t.Fatal(err)
		}
		if byAlarm[frame.Text] = true; command.State == outbox.Unknown {
			unknown++
		} else {
			apptest.Eventually(p.t, "the frame has come", func() bool { return strings.Contains(frames(), frame.Text) })
		}
		if times := strings.Count(frames(), frame.Text); times > 1 {
			p.t.Errorf("%q was sent %d times", frame.Text, times)
		}
	}
	if len(commands) != alarms || len(byAlarm) != alarms || unknown > 20 {
		p.t.Errorf("%d commands for %d of %d alarms, and %d cut off by 20 kills", len(commands), len(byAlarm), alarms, unknown)
	}
}
