package tracelog

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/internal/servertest"
	"github.com/millrace/millrace/runtime"
)

const (
	countPartitions = "SELECT count(*) FROM pg_partition_tree('wf_trace_ordinary') WHERE isleaf"
	measureTraces   = "SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree('wf_trace')"
)

func TestPartitions(t *testing.T) {
	server := servertest.Start(t, servertest.Postgres)
	for name, test := range map[string]func(fixture){
		"SizeLimitHolds":            sizeLimitHolds,
		"AgeLimitHolds":             ageLimitHolds,
		"ClockThatWasAhead":         clockThatWasAhead,
		"ExpiredTraceStaysExpired":  expiredTraceStaysExpired,
		"SlowReaderOnlyDelaysADrop": slowReaderOnlyDelaysADrop,
		"QueriesReadFewRows":        queriesReadFewRows,
	} {
		t.Run(name, func(t *testing.T) { test(newFixture(t, dbtest.OnPostgres(t, server.URL(server.Address)).Open(t))) })
	}
}

func sizeLimitHolds(f fixture) {
	const limit = 8 << 20
	classes, start := classesOf(Retention{Age: time.Hour, Bytes: limit}), time.Now()
	failure := f.record(start.Add(-time.Second), 1, report.Failed, nil)
	var ids []report.TraceID
	for round := range 30 {
		if ids = append(ids, f.record(start.Add(time.Duration(round)*time.Second), 5000, report.Success, nil)); round == 26 {
			// Into a partition that is about to go, and into one that has gone.
			f.record(time.Unix(0, ids[20].Arrived), 1, report.Success, &Prior{attempt: 1})
			f.record(time.Unix(0, ids[0].Arrived), 1, report.Success, Expired)
		}
		f.prune(classes)
	}
	if size := f.number(measureTraces); size > limit*1.25 || size < limit/2 {
		f.Errorf("the traces take %d bytes, with a limit of %d", size, limit)
	}
	f.expectStatus("the old failure", failure, "FAILED")
	f.expectStatus("an old success", ids[1], "")
	f.expectStatus("a recent success", ids[25], "SUCCESS")
	f.expectStatus("a replayed report", ids[20], "SUCCESS")
	f.expectStatus("a report replayed after its trace had gone", ids[0], "SUCCESS")
}

func ageLimitHolds(f fixture) {
	const day = 24 * time.Hour
	generous, now := classesOf(Retention{Age: 32 * day, Bytes: 1 << 30}), time.Now()
	failure := f.record(now.Add(-20*day), 1, report.Failed, nil)
	var ids []report.TraceID
	for _, days := range []time.Duration{-20, -18, -16, -14, -2, 0, 4000, 0} { // the clock jumps, and is set back
		ids = append(ids, f.record(now.Add(days*day).Add(time.Duration(len(ids))), 1, report.Success, nil))
		f.prune(generous)
	}
	if partitions := f.number(countPartitions); partitions != 5 {
		f.Errorf("there are %d partitions; want one for each two traces, and an open one", partitions)
	}
	f.prune(classesOf(Retention{Age: 7 * day, Bytes: 1 << 30}))
	if rows := f.number("SELECT count(*) FROM wf_trace_ordinary"); rows != 4 {
		f.Errorf("%d rows are left; want 4", rows)
	}
	f.expectStatus("the old failure", failure, "FAILED")
	f.expectStatus("the old success", ids[3], "")
	f.expectStatus("the newest success", ids[7], "SUCCESS")
}

// One lane keeps the times of a clock that was a year ahead, while another has the true ones.
func clockThatWasAhead(f fixture) {
	const limit = 4 << 20
	classes, start := classesOf(Retention{Age: time.Hour, Bytes: limit}), time.Now().Add(-time.Minute)
	var ahead, present report.TraceID
	for round := range time.Duration(24) {
		ahead = f.record(start.AddDate(1, 0, 0).Add(round), 1, report.Success, nil)
		present = f.record(start.Add(round*time.Second), 5000, report.Success, nil)
		f.prune(classes)
	}
	if size := f.number(measureTraces); size > 2*limit {
		f.Errorf("the traces take %d bytes, with a limit of %d", size, limit)
	}
	f.expectStatus("the report from the future", ahead, "SUCCESS")
	f.expectStatus("the newest other report", present, "SUCCESS")
}

func expiredTraceStaysExpired(f fixture) {
	old := f.record(time.Now().Add(-time.Hour), 1, report.Success, nil)
	f.check(f.deleteExpired(f.Context(), classesOf(Retention{Age: time.Minute})[0]))
	restarted := newFixture(f.TB, f.db)
	restarted.record(time.Now(), 1, report.Success, nil)
	restarted.expectStatus("a trace whose partition is still there", old, "")
}

func slowReaderOnlyDelaysADrop(f fixture) {
	f.record(time.Now().Add(-time.Hour), 1, report.Success, nil)
	classes := classesOf(Retention{Age: time.Minute, Bytes: 1 << 30})
	f.check(f.db.Read(f.Context()).Transaction(func(reader *gorm.DB) error {
		f.check(reader.Exec("SELECT count(*) FROM wf_trace").Error)
		if err := f.pruneClass(f.Context(), classes[0]); err == nil || !strings.Contains(err.Error(), "lock timeout") {
			f.Errorf("pruning gives %v; want it to give way", err)
		}
		return nil
	}))
	if f.prune(classes); f.number("SELECT count(*) FROM wf_trace") != 0 {
		f.Error("the partition was not dropped afterwards")
	}
}

var rowsInPlan = regexp.MustCompile(`actual rows=(\d+) loops=(\d+)|Removed by \w* ?Filter: (\d+)`)

// Half of the rows are in a partition that has never been analysed.
func queriesReadFewRows(f fixture) {
	classes, start := classesOf(Retention{Age: time.Hour, Bytes: 128 << 20}), time.Now()
	var id report.TraceID
	for i := range 400 {
		if id = f.record(start.Add(time.Duration(i)*time.Millisecond), 500, report.Success, nil); i <= 200 && i%50 == 0 {
			f.prune(classes)
		}
	}
	explain := func(what, query string, args ...any) string {
		plan := strings.Join(f.column("EXPLAIN (ANALYZE, TIMING OFF) "+query, args...), "\n")
		for _, match := range rowsInPlan.FindAllStringSubmatch(plan, -1) {
			rows, _ := strconv.Atoi(match[1] + match[3])
			if loops, _ := strconv.Atoi(match[2]); rows*max(loops, 1) > 10_000 {
				f.Fatalf("%s reads too many rows:\n%s", what, plan)
			}
		}
		return plan
	}
	for _, view := range []string{"wf_node_log", "wf_instance_log"} {
		plan := explain(view, "SELECT * FROM "+view+" WHERE trace_id = '"+id.String()+"'")
		if strings.Contains(plan, "wf_trace_ordinary_0 ") {
			f.Errorf("%s looks into an old partition:\n%s", view, plan)
		}
	}
	explain("Priors", priorsQuery, idFloor(id.Arrived), idFloor(id.Arrived+1e6), laneText(0))
	for name, q := range map[string]Query{
		"all":      {},
		"a page":   {Before: id.String()},
		"failures": {Status: "FAILED"},
		"a device": {Filter: archive.Filter{Code: "pump-7", Tenant: uuid.Max, From: start.UnixNano()}, Node: runtime.ParsePayload, Status: "SUCCESS"},
	} {
		query, err := f.searchQuery(f.db.Read(f.Context()), q)
		f.check(err)
		explain("the search for "+name, query.ToSQL(func(query *gorm.DB) *gorm.DB { return query.Limit(10).Find(&[]traceRow{}) }))
	}
}
