package mongoarchive

import (
	"crypto/rand"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/archive/archivetest"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/internal/servertest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newDatabase(serverURL string) string { return serverURL + "/" + rand.Text() }

func open(t testing.TB, url string) *Store {
	t.Helper()
	store, err := Open(url)
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	return store
}

func put(t testing.TB, store *Store, reports []report.Raw) {
	t.Helper()
	check(t, store.Append(t.Context(), reports[0].Trace.Lane, archivetest.Stream(reports)))
}

func expect(t *testing.T, store *Store, filter archive.Filter, want []report.Raw) {
	t.Helper()
	if got, err := archivetest.Collect(store.Scan(t.Context(), filter)); err != nil || !slices.Equal(got, want) {
		t.Fatalf("Scan(%.200s) gave %d reports, %v; want %d, or others", fmt.Sprint(filter), len(got), err, len(want))
	}
}

func TestOnServer(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t, servertest.Mongo)
	t.Run("contract", func(t *testing.T) {
		archivetest.Run(t, func(*testing.T) func() (archive.Store, error) {
			url := newDatabase(server.URL(server.Address))
			return func() (archive.Store, error) { return Open(url) }
		})
	})
	for name, test := range map[string]func(*testing.T, *Store){
		"anything a device sends is kept": keepsAnything,
		"a device is found on an index":   findsDeviceOnIndex,
		"a newer format is refused":       refusesNewerFormat,
		"a late insert adds no repeats":   survivesLateInsert,
		"the documented queries work":     runsDocumentedQueries,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t, newDatabase(server.URL(server.Address)))) })
	}
}

func keepsAnything(t *testing.T, store *Store) {
	codes := []string{"$code", "$$ROOT", "a\x00b", "\xff\xfe", strings.Repeat("温", 100), strings.Repeat("温", 101), strings.Repeat("c", 16<<20)}
	reports := archivetest.Reports(0, len(codes), time.Second)
	for i, code := range codes {
		reports[i].Code = code
	}
	reports[0].Payload = strings.Repeat("温", 16<<20/3)
	reports[1].Payload = strings.Repeat("\x80", 16<<20)
	full := strings.Repeat("x", inlineBytes)
	reports[2].Payload, reports[2].Topic, reports[2].Refusal, reports[2].Profile = full, full, full, full+"x"
	put(t, store, reports)
	expect(t, store, archive.Filter{}, reports)
	for i, code := range codes {
		expect(t, store, archive.Filter{Code: code}, reports[i:i+1])
	}
	binary, err := store.pieces.CountDocuments(t.Context(), bson.M{"_id": bson.M{"$lt": reports[1].Trace.String()}, "data": bson.M{"$type": "binData"}})
	if binary != 0 || err != nil {
		t.Errorf("%d pieces of a text are not readable, %v", binary, err)
	}
}

func findsDeviceOnIndex(t *testing.T, store *Store) {
	reports := archivetest.Reports(0, 50_000, time.Millisecond)
	reports[20_000].Code, reports[45_000].Device = "rare", uuid.New()
	put(t, store, reports)
	filter, want := archive.Filter{Code: "rare", Devices: []uuid.UUID{reports[45_000].Device}}, []report.Raw{reports[20_000], reports[45_000]}
	check(t, store.buckets.Indexes().DropAll(t.Context()))
	expect(t, store, filter, want)

	check(t, store.database.RunCommand(t.Context(), bson.M{"profile": 2}).Err())
	expect(t, store, filter, want)
	var finds []struct {
		Examined int  `bson:"docsExamined"`
		Sorted   bool `bson:"hasSortStage"`
	}
	profile, err := store.database.Collection("system.profile").Find(t.Context(), bson.M{"command.find": "archive"})
	check(t, err)
	check(t, profile.All(t.Context(), &finds))
	if got := fmt.Sprint(finds); got != "[{0 false} {1 false} {1 false} {0 false}]" {
		t.Errorf("the finds read and sorted %s; want none for the rosters, one for each report, and no sort", got)
	}
}

func refusesNewerFormat(t *testing.T, store *Store) {
	reports := archivetest.Reports(0, 2, time.Second)
	put(t, store, reports[:1])
	_, err := store.buckets.UpdateMany(t.Context(), bson.M{}, bson.M{"$inc": bson.M{"format": 1}})
	check(t, err)
	_, scanErr := archivetest.Collect(store.Scan(t.Context(), archive.Filter{}))
	for _, err := range []error{scanErr, store.Append(t.Context(), 0, archivetest.Stream(reports[1:]))} {
		if err == nil || !strings.Contains(err.Error(), "run a newer Millrace") {
			t.Errorf("got the error %v; want the format refused", err)
		}
	}
}

// An earlier call's insert lands after this call has read where the lane ends.
func survivesLateInsert(t *testing.T, store *Store) {
	for lane, late := range []int{5, 20, 30} {
		reports := archivetest.Reports(uint16(lane), 30, time.Second)
		check(t, store.Append(t.Context(), uint16(lane), func(yield func(report.Raw, error) bool) {
			for i, raw := range reports[:20] {
				if yield(raw, nil); i == 0 {
					put(t, store, reports[:late])
				}
			}
		}))
		expect(t, store, archive.Filter{Lanes: []uint16{uint16(lane)}}, reports[:max(20, late)])
	}
}

func runsDocumentedQueries(t *testing.T, store *Store) {
	page, err := os.ReadFile("../../../docs/mongodb.md")
	check(t, err)
	for lane := range uint16(2) {
		reports := archivetest.Reports(lane, 20_000, time.Second)
		reports[12].Code, reports[500].Code, reports[501].Code = "FO-01", "FO-01", "FO-011"
		put(t, store, reports)
	}
	examples := regexp.MustCompile(`(?s)db\.archive\.aggregate\((\[.*?\n\])\)`).FindAllSubmatch(page, -1)
	wanted := []struct {
		count   int
		payload string
	}{{1, `{"seq":7,"lane":1}`}, {4, `{"seq":12,"lane":0}`}, {120, `{"seq":10,"lane":0}`}}
	if len(examples) != len(wanted) {
		t.Fatalf("the page has %d examples; want %d", len(examples), len(wanted))
	}
	for i, example := range examples {
		text := regexp.MustCompile(`ISODate\((".*?")\)`).ReplaceAll(example[1], []byte(`{"$$date":$1}`))
		var pipeline bson.A
		check(t, bson.UnmarshalExtJSON(text, false, &pipeline))
		cursor, err := store.buckets.Aggregate(t.Context(), pipeline)
		check(t, err)
		var found []struct{ Payload string }
		check(t, cursor.All(t.Context(), &found))
		if len(found) != wanted[i].count || found[0].Payload != wanted[i].payload {
			t.Errorf("example %d gave %d reports, %.60s; want %v", i, len(found), fmt.Sprint(found), wanted[i])
		}
		plan, err := store.database.RunCommand(t.Context(), bson.D{
			{Key: "explain", Value: bson.D{{Key: "aggregate", Value: "archive"}, {Key: "pipeline", Value: pipeline}, {Key: "cursor", Value: bson.M{}}}},
		}).Raw()
		check(t, err)
		if read := plan.Lookup("stages", "0", "$cursor", "executionStats", "totalDocsExamined").AsInt64(); read > 2 {
			t.Errorf("example %d read %d documents; want one of each lane at most", i, read)
		}
	}
}

func FuzzBucket(f *testing.F) {
	document, _ := new(encoder).bucket("0/0", archivetest.Reports(0, 3, time.Second))
	f.Add([]byte(document))
	f.Fuzz(func(t *testing.T, document []byte) {
		if bson.Raw(document).Validate() != nil || strings.Contains(string(document), "pieces") {
			return // the server sends only valid BSON, and pieces need it
		}
		b, err := decodeBucket(document)
		for count := 0; err == nil && len(b.reports) > 0; count++ {
			if _, err = new(Store).nextReport(t.Context(), &b); count > len(document)/report.TraceIDLen {
				t.Fatalf("%d bytes gave %d reports", len(document), count)
			}
		}
	})
}
