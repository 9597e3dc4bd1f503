package parquetarchive

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/archive/archivetest"
	"github.com/millrace/millrace/internal/report"
)

func TestContract(t *testing.T) {
	archivetest.Run(t, func(t *testing.T) func() (archive.Store, error) {
		dir := t.TempDir()
		return func() (archive.Store, error) { return Open(dir) }
	})
}

func TestContractWithSmallFiles(t *testing.T) {
	archivetest.Run(t, func(t *testing.T) func() (archive.Store, error) {
		dir := t.TempDir()
		return func() (archive.Store, error) {
			store := mustOpen(t, dir)
			store.groupBytes, store.fileBytes = 3000, 12000
			return store, nil
		}
	})
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func mustOpen(tb testing.TB, dir string) *Store {
	tb.Helper()
	store, err := Open(dir)
	must(tb, err)
	return store
}

// oneFile stores reports of lane 2, which must fit one file, and gives its path.
func oneFile(tb testing.TB, store *Store, reports []report.Raw) string {
	tb.Helper()
	must(tb, store.Append(tb.Context(), 2, archivetest.Stream(reports)))
	first := reports[0].Trace.Arrived
	lanes, err := store.segments(dayOf(first), period{first, first})
	must(tb, err)
	return store.path(lanes[2][0])
}

var checksumInName = regexp.MustCompile(`-[0-9a-f]{8}\.`)

// tree lists what is below dir, each with its mode.
func tree(t *testing.T, dir string) (entries []string) {
	t.Helper()
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		must(t, err)
		entries = append(entries, info.Mode().String()+" "+checksumInName.ReplaceAllString(path, "-CRC."))
		return nil
	}))
	return entries
}

func TestFilesAreNamedByDayLaneAndTime(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "archive")
	store := mustOpen(t, dir)
	must(t, store.Append(t.Context(), 1, archivetest.Stream(nil)))
	must(t, store.Append(t.Context(), 2, archivetest.Stream(archivetest.Reports(2, 3, 6*time.Second))))
	want := []string{
		"drwx------ .",
		"drwx------ 2026-03-14",
		"-rw------- 2026-03-14/lane002-1773532790000000001-1773532796000000001-CRC.parquet",
		"drwx------ 2026-03-15",
		"-rw------- 2026-03-15/lane002-1773532802000000001-1773532802000000001-CRC.parquet",
	}
	if got := tree(t, dir); !slices.Equal(got, want) {
		t.Errorf("the archive holds %q, want %q", got, want)
	}
}

func TestOtherProgramsFindPlainColumns(t *testing.T) {
	reports := archivetest.Reports(2, 1, time.Second)
	reports[0].Code = "tank\xb0"
	type plain struct {
		TraceID string    `parquet:"trace_id"`
		Arrived time.Time `parquet:"arrived,timestamp(nanosecond)"`
		Tenant  string    `parquet:"tenant_id"`
		Code    string    `parquet:"device_code"`
	}
	rows, err := parquet.ReadFile[plain](oneFile(t, mustOpen(t, t.TempDir()), reports))
	must(t, err)
	want := plain{reports[0].Trace.String(), time.Unix(0, archivetest.Start).UTC(), reports[0].Tenant.String(), "tank\ufffd"}
	if !slices.Equal(rows, []plain{want}) {
		t.Errorf("rows = %+v, want %+v", rows, want)
	}
}

func TestOpenRemovesOnlyUnfinishedFiles(t *testing.T) {
	store, reports := mustOpen(t, t.TempDir()), archivetest.Reports(2, 3, time.Second)
	path := oneFile(t, store, reports)
	must(t, os.WriteFile(filepath.Join(filepath.Dir(path), "export.parquet"), nil, 0o600))
	must(t, os.WriteFile(filepath.Join(store.dir, "notes.txt"), nil, 0o600))
	before := tree(t, store.dir)
	crashed, err := store.createFile(reports[0].Trace)
	must(t, err)
	must(t, crashed.file.Close())

	got, err := archivetest.Collect(mustOpen(t, store.dir).Scan(t.Context(), archive.Filter{}))
	if after := tree(t, store.dir); err != nil || !slices.Equal(got, reports) || !slices.Equal(after, before) {
		t.Errorf("after a restart: %d reports, %v, and the files %q", len(got), err, after)
	}
}

func TestMisplacedReportsAreRefusedAndLeaveNothing(t *testing.T) {
	store, own := mustOpen(t, t.TempDir()), archivetest.Reports(2, 2, time.Second)
	for _, reports := range [][]report.Raw{{own[1], own[0]}, {own[0], own[0]}, archivetest.Reports(3, 1, 0)} {
		if err := store.Append(t.Context(), 2, archivetest.Stream(reports)); err == nil {
			t.Errorf("Append took %+v", reports)
		}
	}
	if got := tree(t, store.dir); len(got) != 1 {
		t.Errorf("the archive holds %q", got)
	}
}

func TestReportsAreFoundAcrossPagesAndGroups(t *testing.T) {
	store, reports := mustOpen(t, t.TempDir()), archivetest.Reports(2, 60_000, time.Microsecond)
	oneFile(t, store, reports)
	for _, span := range [][2]int{{0, 59_999}, {1, 2}, {17_000, 17_001}, {9_000, 31_000}, {59_998, 59_999}} {
		filter := archive.Filter{From: reports[span[0]].Trace.Arrived, To: reports[span[1]].Trace.Arrived}
		if got, err := archivetest.Collect(store.Scan(t.Context(), filter)); err != nil || !slices.Equal(got, reports[span[0]:span[1]]) {
			t.Errorf("reports %v: got %d, %v", span, len(got), err)
		}
	}
}

func TestATruncatedFileIsNamed(t *testing.T) {
	for _, kept := range []int{0, 7, 500} {
		store, reports := mustOpen(t, t.TempDir()), archivetest.Reports(2, 6, time.Second)
		path := oneFile(t, store, reports[:3])
		oneFile(t, store, reports[3:])
		must(t, os.Truncate(path, int64(kept)))

		_, err := archivetest.Collect(store.Scan(t.Context(), archive.Filter{}))
		if !errors.Is(err, errDamaged) || !strings.Contains(err.Error(), path) {
			t.Errorf("with %d bytes left, Scan = %v; want an error that names the file", kept, err)
		}
		got, err := archivetest.Collect(store.Scan(t.Context(), archive.Filter{From: reports[3].Trace.Arrived}))
		if err != nil || !slices.Equal(got, reports[3:]) {
			t.Errorf("a scan that needs only the other file gives %d reports, %v", len(got), err)
		}
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	store, raw := mustOpen(t, t.TempDir()), archivetest.Reports(2, 1, 0)[0]
	file, err := store.createFile(raw.Trace)
	must(t, err)
	file.rows.SetKeyValueMetadata(versionKey, "2")
	must(t, file.add(&raw))
	must(t, file.publish())
	_, err = archivetest.Collect(store.Scan(t.Context(), archive.Filter{}))
	if err == nil || !strings.Contains(err.Error(), store.path(file.segment)+`: its format version is "2"`) {
		t.Errorf("Scan = %v, want an error that names the file and its version", err)
	}
}

// FuzzDamage changes one byte of a file: a scan is then right, or names the file.
func FuzzDamage(f *testing.F) {
	store, reports := mustOpen(f, f.TempDir()), archivetest.Reports(2, 30, time.Millisecond)
	store.groupBytes = 3000
	path := oneFile(f, store, reports)
	sound, err := os.ReadFile(path)
	must(f, err)
	for offset := 0; offset < len(sound); offset += 13 {
		f.Add(uint16(offset), byte(1)<<(offset%8))
	}
	f.Fuzz(func(t *testing.T, offset uint16, flip byte) {
		damaged := slices.Clone(sound)
		damaged[int(offset)%len(damaged)] ^= flip
		must(t, os.WriteFile(path, damaged, 0o600))
		for _, first := range []int{0, 12} {
			got, err := archivetest.Collect(store.Scan(t.Context(), archive.Filter{From: reports[first].Trace.Arrived}))
			if err == nil && !slices.Equal(got, reports[first:]) || err != nil && !strings.Contains(err.Error(), path) {
				t.Errorf("from report %d: %d reports, %v", first, len(got), err)
			}
		}
	})
}
