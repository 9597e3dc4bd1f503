// Package archivetest states the promises of archive.Store, for every backend to run.
package archivetest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/report"
)

// Backend makes an empty archive. Each call of open opens that same archive,
// as a restart would; the suite closes what it opens.
type Backend func(t *testing.T) (open func() (archive.Store, error))

// Run checks each promise on an archive of its own.
func Run(t *testing.T, backend Backend) {
	for name, promise := range map[string]func(*suite){
		"reports come back exactly, after a restart": keepsReportsExactly,
		"an empty append stores nothing":             takesNothing,
		"lanes merge in order of trace id":           mergesLanes,
		"filters select what they match":             filters,
		"a repeated append stores nothing twice":     ignoresRepeats,
		"an interrupted append can be repeated":      resumes,
		"a scan can be left or cancelled":            stopsScanning,
		"lanes append while others scan":             runsConcurrently,
	} {
		t.Run(name, func(t *testing.T) {
			s := &suite{T: t, open: backend(t)}
			t.Cleanup(s.close)
			s.restart()
			promise(s)
		})
	}
}

// Start is the first arrival of Reports: ten seconds before a midnight, UTC.
var Start = time.Date(2026, time.March, 14, 23, 59, 50, 1, time.UTC).UnixNano()

var (
	tenants = []uuid.UUID{uuid.MustParse("0a1b2c3d-4e5f-4071-8293-a4b5c6d7e8f9"), {0: 2}}
	devices = []uuid.UUID{{15: 1}, {15: 2}, uuid.Nil}
)

// Reports makes varied reports of one lane, step apart.
func Reports(lane uint16, count int, step time.Duration) []report.Raw {
	reports := make([]report.Raw, count)
	for i := range reports {
		reports[i] = report.Raw{
			Trace:   report.TraceID{Arrived: Start + int64(i)*int64(step), Lane: lane},
			Tenant:  tenants[i%len(tenants)],
			Sender:  uuid.UUID{7: byte(lane), 8: 1},
			Gateway: i%3 == 0, Profile: []string{"", "kilns"}[i%2], CodeInTopic: i%4 == 1,
			Device:  devices[i%len(devices)],
			Code:    fmt.Sprint("pump-", i%5),
			Topic:   "client/device/belt",
			Payload: fmt.Sprintf(`{"seq":%d,"lane":%d}`, i, lane),
		}
	}
	return reports
}

// Stream offers reports as Append takes them.
func Stream(reports []report.Raw) iter.Seq2[report.Raw, error] {
	return func(yield func(report.Raw, error) bool) {
		for _, raw := range reports {
			if !yield(raw, nil) {
				return
			}
		}
	}
}

// Collect gives what a scan yields up to its error.
func Collect(scan iter.Seq2[report.Raw, error]) (reports []report.Raw, err error) {
	for raw, err := range scan {
		if err != nil {
			return reports, err
		}
		reports = append(reports, raw)
	}
	return reports, nil
}

type suite struct {
	*testing.T
	open  func() (archive.Store, error)
	store archive.Store
}

func (s *suite) close() {
	if s.store == nil {
		return
	}
	if err := s.store.Close(); err != nil {
		s.Errorf("Close: %v", err)
	}
	s.store = nil
}

func (s *suite) restart() {
	s.close()
	store, err := s.open()
	if err != nil {
		s.Fatalf("open: %v", err)
	}
	s.store = store
}

func (s *suite) append(reports []report.Raw) {
	s.Helper()
	if err := s.store.Append(s.Context(), reports[0].Trace.Lane, Stream(reports)); err != nil {
		s.Fatalf("Append: %v", err)
	}
}

func (s *suite) expect(filter archive.Filter, want []report.Raw) {
	s.Helper()
	got, err := Collect(s.store.Scan(s.Context(), filter))
	if err != nil {
		s.Fatalf("Scan(%+v): %v", filter, err)
	}
	if !slices.Equal(got, want) {
		s.Errorf("Scan(%+v) (-want +got):\n%.2000s", filter, cmp.Diff(want, got))
	}
}

func byTrace(a, b report.Raw) int { return strings.Compare(a.Trace.String(), b.Trace.String()) }

// fill stores three lanes that interleave, share some arrival times and span midnight.
func (s *suite) fill() (all []report.Raw) {
	for lane, step := range map[uint16]time.Duration{0: 70 * time.Millisecond, 7: 50 * time.Millisecond, 1000: time.Hour} {
		reports := Reports(lane, int(min(20*time.Second/step+50, 400)), step)
		s.append(reports[:30])
		s.append(reports[30:])
		all = append(all, reports...)
	}
	slices.SortFunc(all, byTrace)
	return all
}

func keepsReportsExactly(s *suite) {
	reports := Reports(3, 5, time.Nanosecond)
	reports[0].Payload = "\x00\xff\xfe not UTF-8"
	reports[1].Payload, reports[1].Refusal = "", "2 MiB is over the limit"
	reports[2].Payload = strings.Repeat("0123456789abcdef", 1<<16)
	reports[3].Code = ` 光纖 "1"; {"$ne":0} `
	reports[4] = report.Raw{Trace: reports[4].Trace}
	s.append(reports)
	s.restart()
	s.expect(archive.Filter{}, reports)
	s.expect(archive.Filter{Code: reports[3].Code}, reports[3:4])
}

func takesNothing(s *suite) {
	if err := s.store.Append(s.Context(), 0, Stream(nil)); err != nil {
		s.Fatalf("Append: %v", err)
	}
	s.expect(archive.Filter{}, nil)
}

func mergesLanes(s *suite) { s.expect(archive.Filter{}, s.fill()) }

func filters(s *suite) {
	all := s.fill()
	at := func(i int) int64 { return all[i].Trace.Arrived }
	selections := []archive.Filter{
		{From: at(200)}, {To: at(200)}, {From: at(100) + 1, To: at(600) + 1}, {From: at(9), To: at(9)},
		{To: Start}, {From: at(len(all)-1) + 1},
		{Tenant: tenants[1]}, {Code: "pump-2"}, {Code: "PUMP-2"}, {Devices: devices[:2]},
		{Lanes: []uint16{1000, 0, 0}}, {Lanes: []uint16{7}, Code: "pump-1", From: at(80)}, {Lanes: []uint16{8}},
		{From: at(50), Tenant: tenants[0], Code: "pump-4", Devices: devices[:1]},
	}
	for i := 0; i < len(all); i += 17 {
		selections = append(selections, archive.Filter{From: at(i), To: at(i) + 1})
	}
	for _, filter := range selections {
		s.expect(filter, slices.DeleteFunc(slices.Clone(all), func(raw report.Raw) bool { return !filter.Matches(&raw) }))
	}
}

func ignoresRepeats(s *suite) {
	reports := Reports(1, 60, time.Hour)
	s.append(reports[:40])
	s.append(reports[:40])
	s.restart()
	s.append(reports[:5])
	s.append(reports[39:])
	s.expect(archive.Filter{}, reports)
}

func resumes(s *suite) {
	reports := Reports(1, 300, 50*time.Millisecond)
	broken := errors.New("the journal broke")
	err := s.store.Append(s.Context(), 1, func(yield func(report.Raw, error) bool) {
		for _, raw := range reports[:250] {
			if !yield(raw, nil) {
				return
			}
		}
		yield(report.Raw{}, broken)
	})
	if !errors.Is(err, broken) {
		s.Errorf("Append = %v, want the source's error", err)
	}
	if err := s.store.Append(cancelled(s.Context()), 1, Stream(reports)); !errors.Is(err, context.Canceled) {
		s.Errorf("Append = %v, want it cancelled", err)
	}
	s.append(reports)
	s.expect(archive.Filter{}, reports)
}

func cancelled(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return ctx
}

func stopsScanning(s *suite) {
	all := s.fill()
	for raw, err := range s.store.Scan(s.Context(), archive.Filter{}) {
		if err != nil || raw != all[0] {
			s.Errorf("the first report is %+v, %v; want %+v", raw, err, all[0])
		}
		break
	}
	if _, err := Collect(s.store.Scan(cancelled(s.Context()), archive.Filter{})); !errors.Is(err, context.Canceled) {
		s.Errorf("Scan = %v, want it cancelled", err)
	}
}

func runsConcurrently(s *suite) {
	var all []report.Raw
	var group errgroup.Group
	for lane := range uint16(4) {
		reports := Reports(lane, 100, time.Second)
		all = append(all, reports...)
		group.Go(func() error {
			for chunk := range slices.Chunk(reports, 25) {
				if err := s.store.Append(s.Context(), lane, Stream(chunk)); err != nil {
					return err
				}
				seen, err := Collect(s.store.Scan(s.Context(), archive.Filter{}))
				if err != nil {
					return err
				}
				if !slices.IsSortedFunc(seen, byTrace) || !slices.Contains(seen, chunk[len(chunk)-1]) {
					return fmt.Errorf("a scan is out of order, or lacks what lane %d had appended", lane)
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		s.Fatal(err)
	}
	slices.SortFunc(all, byTrace)
	s.expect(archive.Filter{}, all)
}
