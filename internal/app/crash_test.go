package app_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/journal/pebblejournal"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/orchestrator"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/stages"
)

// inOneBatch holds the reports back until all are waiting.
func inOneBatch(p *plant, device *apptest.Device, reports ...string) {
	p.Expect("POST /workflow/runtime/stop/device_report", "", 200)
	device.Publish(payload.TopicTelemetry, reports...)
	p.Expect("POST /workflow/runtime/start/device_report", "", 200)
	p.AwaitStored()
}

func TestPanicFailsOnlyItsReport(t *testing.T) {
	p := newPlant(t, withStage("FRAGILE", orchestrator.Gate, func(batch *stages.Batch) {
		batch.Each(func(r *report.Report) { _ = r.Readings[1] })
	}))
	pump := p.AddDevice("pump", "default")
	inOneBatch(p, pump, `{"rpm":1,"bar":1}`, `{"rpm":2}`, `{"rpm":3,"bar":1}`)
	pump.HasHistory("rpm", "1 3")
	p.Trace(p.Traces("status=FAILED")[0].TraceID).Is("FAILED", "failed_at_fragile").Has("FRAGILE", "FAILED", "panic", "index out of range")
}

func TestRunGoesOnAfterAStageThatAlwaysPanics(t *testing.T) {
	p := newPlant(t, withStage("BROKEN", orchestrator.Effect, func(*stages.Batch) { panic("not written yet") }))
	pump := p.AddDevice("pump", "default")
	pump.Report(`{"rpm":1}`).Has("BROKEN", "FAILED", "panic: not written yet").Has(runtime.Dispatch, "SUCCESS")
	p.Switch("BROKEN", "disable")
	pump.Report(`{"rpm":2}`).Is("SUCCESS", "")
	pump.HasHistory("rpm", "1 2")
}

func TestPanicInAStoreFailsOnlyItsReport(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("kilns", "", apptest.Overheat)
	p.seriesFault.Store(new(func(rows []series.Row) error {
		if slices.ContainsFunc(rows, func(row series.Row) bool { return row.Readings[0].Key == "temperature" }) {
			panic("cannot encode")
		}
		return nil
	}))
	kiln := p.AddDevice("kiln", "kilns")
	reports, history := apptest.Numbered(recently(), 0, 40)
	inOneBatch(p, kiln, slices.Insert(reports, 17, `{"temperature":99}`)...)
	kiln.HasHistory("seq", history)
	failed := p.Traces("status=FAILED")
	expect(t, "the failures", len(failed), 1)
	p.Trace(failed[0].TraceID).Has(runtime.WriteSeries, "FAILED", "cannot encode")
	kiln.HasAlarms("ACTIVE_UNACK")
}

func TestReportThatKillsTheProcessIsSetAside(t *testing.T) {
	const dirVariable, dbVariable, killed = "MILLRACE_TEST_DEADLY_DIR", "MILLRACE_TEST_DEADLY_DB", 77
	deadly := withStage("DEADLY", orchestrator.Gate, func(batch *stages.Batch) {
		if slices.ContainsFunc(batch.Reports, func(r *report.Report) bool { return r.Readings[0].Key == "poison" }) {
			os.Exit(killed)
		}
	})
	if dir := os.Getenv(dirVariable); dir != "" {
		child := newPlant(t, deadly, func(p *plant) { p.dir, p.database, p.Key = dir, dbtest.Place(os.Getenv(dbVariable)), "unused" })
		apptest.Eventually(t, "the backlog is empty", func() bool { return child.app.Orchestrator.Backlog() == 0 })
		return
	}

	p := newPlant(t, deadly)
	p.Expect("POST /workflow/runtime/stop/device_report", "", 200)
	reports, history := apptest.Numbered(recently(), 0, 20)
	var pumps []*apptest.Device
	for i := range 8 {
		pumps = append(pumps, p.AddDevice(fmt.Sprint("pump ", i), "default"))
		pumps[i].Publish(payload.TopicTelemetry, reports[:10]...)
	}
	poison := pumps[0].Post(`{"poison":1}`, 200).Header.Get("X-Trace-Id")
	for _, pump := range pumps {
		pump.Publish(payload.TopicTelemetry, reports[10:]...)
	}
	p.startOnNextOpen()

	for crashes := 0; ; crashes++ {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), dirVariable+"="+p.dir, dbVariable+"="+string(p.database))
		output, err := child.CombinedOutput()
		if err == nil {
			expect(t, "the number of crashes", crashes, 4)
			break
		}
		if child.ProcessState.ExitCode() != killed || crashes > 10 {
			t.Fatalf("start %d: %v\n%s", crashes+1, err, output)
		}
	}
	p.start()
	p.AwaitStored()
	p.Trace(poison).Has(runtime.ParsePayload, "FAILED", "crashed_the_process")
	expect(t, "the failures", len(p.Traces("status=FAILED")), 1)
	for _, pump := range pumps {
		pump.HasHistory("seq", history)
	}
}

// lostInAPowerCut publishes while the power is cut again and again, and counts
// the acknowledged reports that the disk would not have held at that moment.
func lostInAPowerCut(t *testing.T, wrap func(journal.Journal) journal.Journal) (lost int) {
	disk := vfs.NewCrashableMem()
	// A slow fsync leaves an early acknowledgement time to show.
	slowDisk := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData {
			time.Sleep(20 * time.Millisecond)
		}
		return nil
	}))
	p := newPlant(t, func(p *plant) { p.journalFS, p.wrapJournal = slowDisk, wrap })
	pump, ts := p.AddDevice("pump", "default"), recently()
	var acknowledged []string
	for cut := range 30 {
		reports, _ := apptest.Numbered(ts, len(acknowledged), len(acknowledged)+1+cut%7*cut%5)
		if cut%3 == 0 {
			reports = reports[:1]
			pump.Post(reports[0], 200)
		} else {
			pump.Publish(payload.TopicTelemetry, reports...)
		}
		acknowledged = append(acknowledged, reports...)

		survivor := must(pebblejournal.Open(p.dir+"/journal", pebblejournal.Options{FS: disk.CrashClone(vfs.CrashCloneCfg{})}))
		var held strings.Builder
		for lane := range survivor.Lanes() {
			first, head := survivor.Bounds(lane)
			for raw, err := range journal.Scan(survivor, lane, first, head) {
				held.WriteString(must(raw, err).Payload)
			}
		}
		for _, report := range acknowledged {
			if !strings.Contains(held.String(), report) {
				lost++
			}
		}
		expect(t, "the error of Close", survivor.Close(), nil)
	}
	return lost
}

func TestNoAcknowledgementPrecedesItsFsync(t *testing.T) {
	expect(t, "the number lost", lostInAPowerCut(t, func(j journal.Journal) journal.Journal { return j }), 0)
}

// hastyJournal claims that a report is on disk as soon as it has it.
type hastyJournal struct{ journal.Journal }

func (j hastyJournal) Append(raw *report.Raw) (*journal.Commit, error) {
	_, err := j.Journal.Append(raw)
	commit := journal.NewCommit()
	commit.Finish(nil)
	return commit, err
}

func TestPowerCutsWouldRevealAnEarlyAcknowledgement(t *testing.T) {
	if lostInAPowerCut(t, func(j journal.Journal) journal.Journal { return hastyJournal{j} }) == 0 {
		t.Error("nothing was lost, although acknowledgements did not wait for the disk")
	}
}

// startOnNextOpen ends a plant whose workflow is stopped, and leaves it set to run.
func (p *plant) startOnNextOpen() {
	p.stop()
	p.stores.DB = must(p.database.Connect(p.T.Context()))
	p.exec("UPDATE wf_runtime_state SET status = 'RUNNING'")
	expect(p.T, "the error of Close", p.stores.DB.Close(), nil)
}
