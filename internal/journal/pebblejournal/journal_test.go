package pebblejournal

import (
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/journal/journaltest"
	"github.com/millrace/millrace/internal/report"
)

func opener(t *testing.T) journaltest.Opener {
	dir := t.TempDir()
	return func(now func() time.Time) journal.Journal {
		j, err := Open(dir, Options{Now: now})
		if err != nil {
			t.Fatal(err)
		}
		return j
	}
}

func TestContract(t *testing.T) { journaltest.Run(t, opener) }

func TestMissingRecordIsAnError(t *testing.T) {
	open := opener(t)
	j := open(time.Now).(*Journal)
	for range 3 {
		if commit, err := j.Append(&report.Raw{Payload: "{}"}); err != nil || commit.Err() != nil {
			t.Fatal(err)
		}
	}
	if err := j.store.Delete(recordKey(0, 2), pebble.Sync); err != nil || j.Close() != nil {
		t.Fatal(err)
	}
	damaged := open(time.Now)
	defer damaged.Close()
	if _, err := damaged.Read(nil, 0, 0, 3, 1<<20); err == nil || !strings.Contains(err.Error(), "position 1: reports are missing") {
		t.Errorf("Read: %v", err)
	}
}

func FuzzRecord(f *testing.F) {
	var w recordWriter
	w.add(4, &report.Raw{Code: "kiln", Topic: "t", Payload: "{}", Refusal: "no", Sender: [16]byte{1}, Device: [16]byte{2}, Tenant: [16]byte{3}})
	f.Add(w.data, int64(5))
	f.Fuzz(func(t *testing.T, data []byte, end int64) {
		last := end - 1
		err := record{end: end, data: data}.each(0, func(position int64, _ *report.Raw) bool {
			last = position
			return true
		})
		if err == nil && last != end-1 {
			t.Errorf("a record that ends at %d passed for one that ends at %d", last+1, end)
		}
	})
}
