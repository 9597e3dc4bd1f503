package tracelog

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
)

var nodes = []string{runtime.Ingress, runtime.ParsePayload, runtime.Archive}

type fixture struct {
	testing.TB
	*Log
}

func newFixture(t testing.TB, database db.DB) fixture {
	control, err := runtime.Open(t.Context(), database, nodes)
	f := fixture{TB: t}
	f.check(err)
	f.Log, err = Open(t.Context(), database, control.Versions())
	f.check(err)
	return f
}

func (f fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// batch gives the change that traces some reports, a microsecond apart, and the id of the first.
func (f fixture) batch(lane uint16, arrived time.Time, reports int, parsed report.Status, prior *Prior) (db.Change, report.TraceID) {
	trail := new(report.Trail).Then(report.Outcome{Status: report.Success}).Then(report.Outcome{Status: parsed})
	recorder := f.NewRecorder()
	recorder.Reset(reports)
	for i := range reports {
		id := report.TraceID{Lane: lane, Arrived: arrived.UnixNano() + int64(i)*1000}
		recorder.Add(&report.Report{Raw: report.Raw{Trace: id, Tenant: uuid.Max, Code: fmt.Sprint("pump-", i%1000)}, Trail: trail}, prior)
	}
	return recorder.Change(make([]time.Duration, len(nodes))), report.TraceID{Lane: lane, Arrived: arrived.UnixNano()}
}

func (f fixture) record(arrived time.Time, reports int, parsed report.Status, prior *Prior) report.TraceID {
	f.Helper()
	change, first := f.batch(0, arrived, reports, parsed, prior)
	f.check(f.db.WriteBehind(f.Context(), change))
	return first
}

func (f fixture) prune(classes []*class) {
	f.Helper()
	for _, c := range classes {
		f.check(f.pruneClass(f.Context(), c))
	}
}

func (f fixture) column(query string, args ...any) (values []string) {
	f.Helper()
	f.check(f.db.Read(f.Context()).Raw(query, args...).Scan(&values).Error)
	return values
}

func (f fixture) number(query string) (value int64) {
	f.Helper()
	f.check(f.db.Read(f.Context()).Raw(query).Scan(&value).Error)
	return value
}

func (f fixture) expectStatus(what string, id report.TraceID, want string) {
	f.Helper()
	if got := fmt.Sprint(f.column("SELECT status FROM wf_instance_log WHERE trace_id = ?", id.String())); got != "["+want+"]" {
		f.Errorf("%s has the status %s; want [%s]", what, got, want)
	}
}
