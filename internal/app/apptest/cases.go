package apptest

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/runtime"
)

// The cases in this file hold on every mix of stores.

func recently() int64 { return time.Now().Add(-10 * time.Minute).UnixMilli() }

// Numbered makes reports from..to-1 of the key seq, a millisecond apart, and the history that they leave.
func Numbered(ts int64, from, to int) (reports []string, history string) {
	var values []string
	for seq := from; seq < to; seq++ {
		reports, values = append(reports, At(ts+int64(seq), `"seq":%d`, seq)), append(values, fmt.Sprint(seq))
	}
	return reports, strings.Join(values, " ")
}

// BurstIsStoredOnce is for a server whose series store has been made slow.
func BurstIsStoredOnce(s *Server) {
	s.T.Helper()
	press := s.AddDevice("press", "default")
	reports, history := Numbered(recently(), 0, 2000)
	for _, report := range reports {
		press.Publish(payload.TopicTelemetry, report)
	}
	s.AwaitStored()
	press.HasHistory("seq", history)
}

// Outage controls the series store, and restarts Millrace.
type Outage struct{ Begin, Restart, End func() }

// OutageIsCaughtUp has the series store away across a restart.
func OutageIsCaughtUp(s *Server, outage Outage) {
	s.T.Helper()
	s.AddProfile("presses", "", Overheat)
	press, ts := s.AddDevice("press", "presses"), recently()
	reports, history := Numbered(ts, 0, 599)
	outage.Begin()
	press.Report(reports[:500]...)
	outage.Restart()
	press.Connect()
	deferred := press.Report(append(reports[500:], `{"temperature":99}`)...).Has(runtime.WriteSeries, "DEFERRED")
	press.HasAlarms("ACTIVE_UNACK")
	press.AwaitLatest("seq", "598")
	Eventually(s.T, "the state shows the outage", func() bool {
		node := s.Node(runtime.WriteSeries)
		return node.Owed == 600 && node.Error != nil
	})

	outage.End()
	s.AwaitStored()
	if points := press.HasHistory("seq", history); points[0].Ts != ts {
		s.T.Errorf("the first point is at %d; want its own time, %d", points[0].Ts, ts)
	}
	s.Trace(deferred.TraceID).Is("SUCCESS", "").Has(runtime.WriteSeries, "SUCCESS")
	press.HasAlarms("ACTIVE_UNACK")
	Eventually(s.T, "the error has gone", func() bool { return s.Node(runtime.WriteSeries).Error == nil })
}

// KeyMayChangeType has one key take several types, on several devices, in one batch.
func KeyMayChangeType(s *Server) {
	s.T.Helper()
	s.AddProfile("declared", `{"keys":{"depth":{"type":"number"}}}`)
	silo, flag, declared, ts := s.AddDevice("silo", "default"), s.AddDevice("flag", "default"), s.AddDevice("declared", "declared"), recently()
	s.Expect("POST /workflow/runtime/stop/device_report", "", http.StatusOK)
	for i, value := range []string{"12", "12.5", `"JAMMED"`, "13"} {
		silo.Publish(payload.TopicTelemetry, At(ts+int64(i), `"depth":%s`, value))
	}
	flag.Publish(payload.TopicTelemetry, At(ts, `"depth":false`))
	declared.Publish(payload.TopicTelemetry, At(ts, `"depth":"JAMMED"`))
	var neighbours []*Device
	for i := range 10 {
		neighbours = append(neighbours, s.AddDevice(fmt.Sprint("neighbour ", i), "default"))
		neighbours[i].Publish(payload.TopicTelemetry, At(ts, `"depth":%d`, i))
	}
	s.Expect("POST /workflow/runtime/start/device_report", "", http.StatusOK)
	s.AwaitStored()

	silo.HasHistory("depth", `12 12.5 "JAMMED" 13`)
	if mean := silo.Query("depth", fmt.Sprintf("&startTs=%d&endTs=%d&interval=1000&agg=AVG", ts, ts+1000)); string(mean[0].Value) != "12.5" {
		s.T.Errorf("the mean of the numbers is %s; want 12.5", mean[0].Value)
	}
	flag.HasHistory("depth", "false")
	s.LastTrace("declared").Has(runtime.ValidateReport, "FAILED", "JAMMED")
	for i, neighbour := range neighbours {
		neighbour.HasHistory("depth", fmt.Sprint(i))
	}
}

// RepeatCausesNothingNew redelivers a report, and then corrects it.
func RepeatCausesNothingNew(s *Server) {
	s.T.Helper()
	s.AddProfile("motors", "", Overheat)
	s.Expect("POST /api/action", `{"name":"trip","alarmType":"Overheat","on":"RAISED","rpc":{"method":"trip"}}`, http.StatusOK)
	motor, ts := s.AddDevice("motor", "motors"), recently()
	first := At(ts, `"temperature":85,"amps":6.5`)
	motor.Report(first)
	s.Expect("POST /api/alarm/"+motor.Alarms()[0].ID.ID+"/clear", "", http.StatusOK)
	motor.Connect()
	motor.Report(first).Is("SUCCESS", "")
	motor.HasHistory("temperature", "85")
	motor.HasAlarms("CLEARED_UNACK")
	s.Expect("GET /api/commands?pageSize=5", "", http.StatusOK, `"totalElements":1`)

	motor.Report(At(ts, `"amps":7`))
	motor.HasHistory("amps", "7")
	motor.HasHistory("temperature", "85")
	motor.AwaitLatest("amps", "7")
	s.Expect("POST /workflow/archive/run", "", http.StatusOK)
	if archived := s.Expect("GET /workflow/archive?device=motor", "", http.StatusOK, `6.5`, `amps\":7`).Body; strings.Count(archived, "\n") != 3 {
		s.T.Errorf("the archive should have three reports:\n%s", archived)
	}
}
