package influxseries

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/series/seriestest"
	"github.com/millrace/millrace/internal/servertest"
)

// wantRefusals writes the rows and counts the requests.
func wantRefusals(t *testing.T, store *Store, reason string, refused func(row int) bool, rows []series.Row) (requests int64) {
	t.Helper()
	seen := watch(store)
	err := store.Write(t.Context(), rows)
	refusals, ok := errors.AsType[series.Refusals](err)
	if !ok {
		t.Fatalf("Write() = %v; want refusals", err)
	}
	for i := range rows {
		if got, is := refusals[i]; is != refused(i) || (is && !strings.Contains(got, reason)) {
			t.Fatalf("row %d has the refusal %q; want %v, for %q", i, got, refused(i), reason)
		}
	}
	return seen.requests
}

func atMost(t *testing.T, most, requests int64) {
	t.Helper()
	if requests > most {
		t.Errorf("took %d requests; want at most %d", requests, most)
	}
}

func thousandRows(row func(i int) series.Row) []series.Row {
	rows := make([]series.Row, 1000)
	for i := range rows {
		rows[i] = row(i)
	}
	return rows
}

func wantCount(t *testing.T, store *Store, entity uuid.UUID, want int) {
	t.Helper()
	if points, err := store.Read(t.Context(), seriestest.Everything(entity, "rpm")); err != nil || len(points) != want {
		t.Errorf("the history has %d points, %v; want %d", len(points), err, want)
	}
}

func TestTypeConflictSparesTheHistoryAndTheNeighbours(t *testing.T) {
	store := open(t, anyServer(t))
	must(t, store.Write(t.Context(), nil)) // creates the database
	for name, refused := range map[string]func(int) bool{
		"one": func(i int) bool { return i == 700 }, "every third": func(i int) bool { return i%3 == 1 }, "all": func(int) bool { return true },
	} {
		t.Run(name, func(t *testing.T) {
			pump, measurement, stored := uuid.New(), uuid.NewString(), 1
			must(t, store.server.write(t.Context(), measurement+" rpm=1 2000"))
			profile := profileWith(model.InfluxSettings{Measurement: measurement})
			atMost(t, 45, wantRefusals(t, store, `"rpm" on measurement "`+measurement+`" is type string, already exists as type float`, refused,
				thousandRows(func(i int) series.Row {
					row := rowOf(pump, "", int64(i), "rpm", model.String("off"))
					if row.Profile = profile; !refused(i) {
						row.Readings[0].Value = model.Int(1)
						stored++
					}
					return row
				})))
			wantCount(t, store, pump, 1000)
			wantAnswer(t, store, "SELECT count(rpm) FROM "+quoteName(measurement), fmt.Sprint([]int{stored}))
		})
	}
}

func TestServerLimits(t *testing.T) {
	t.Setenv("INFLUXDB_DATA_MAX_SERIES_PER_DATABASE", "100")
	t.Setenv("INFLUXDB_HTTP_MAX_BODY_SIZE", "300000")
	options, now := ownServer(t), time.Now().UnixNano()
	odd := func(i int) bool { return i%2 == 1 }

	t.Run("retention", func(t *testing.T) {
		store, pump := open(t, Options{URL: options.URL, Bucket: "brief"}), uuid.New()
		ask(t, store, "CREATE DATABASE brief WITH DURATION 1d")
		for most, refused := range map[int64]func(int) bool{40: odd, 3: func(int) bool { return true }} {
			atMost(t, most, wantRefusals(t, store, "retention", refused, thousandRows(func(i int) series.Row {
				if refused(i) {
					return rowOf(pump, "", int64(i), "rpm", model.Int(1))
				}
				return rowOf(pump, "", now+int64(i), "rpm", model.Int(1))
			})))
		}
		wantCount(t, store, pump, 500)
	})

	t.Run("series", func(t *testing.T) {
		store := open(t, Options{URL: options.URL, Bucket: "full"})
		rows := thousandRows(func(int) series.Row { return rowOf(uuid.New(), "", now, "rpm", model.Int(1)) })
		for i := 0; i < len(rows); i += 10 {
			must(t, store.Write(t.Context(), rows[i:i+1]))
		}
		isNew := func(i int) bool { return i%10 != 0 }
		wantRefusals(t, store, "max-series", isNew, rows) // learns which series are new
		atMost(t, 30, wantRefusals(t, store, "max-series", isNew, rows))
		wantCount(t, store, rows[990].Entity, 1)
	})

	t.Run("size", func(t *testing.T) {
		store, pump := open(t, options), uuid.New()
		rows := thousandRows(func(i int) series.Row { return rowOf(pump, "", now+int64(i), "rpm", model.Int(1)) })
		rows[5].Readings[0].Value = model.String(strings.Repeat("x", 300_000))
		atMost(t, 25, wantRefusals(t, store, "too large", func(i int) bool { return i == 5 }, rows))
		wantCount(t, store, pump, 999)
	})
}

func TestOtherComplaintsAreOrdinaryErrors(t *testing.T) {
	for complaint, status := range map[string]int{
		"partial write: shard 7 is pending deletion dropped=1": http.StatusUnprocessableEntity,
		"wal error: disk full":                                 http.StatusBadRequest,
		"engine: cache-max-memory-size exceeded":               http.StatusInternalServerError,
		"unable to parse authentication credentials":           http.StatusUnauthorized,
		"moved":                               http.StatusFound,
		"no route for " + servertest.Password: http.StatusBadGateway,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/query" {
				_, _ = io.WriteString(w, `{"results":[{}]}`)
				return
			}
			w.Header().Set("Location", "/query")
			http.Error(w, complaint, status)
		}))
		store := open(t, Options{URL: server.URL, Token: servertest.Password, Bucket: "plant"})
		wantError(t, store.Write(t.Context(), []series.Row{rowOf(uuid.New(), "", 1, "rpm", model.Int(1))}), strings.TrimSuffix(complaint, servertest.Password))
		server.Close()
	}
}

func TestAnswerThatBreaksOffIsAnError(t *testing.T) {
	store := open(t, Options{URL: "http://127.0.0.1", Bucket: "plant"})
	for _, answer := range []string{"", "<html>", `{"results":[{"partial":true}]}`, `{"results":[{"ser`} {
		wantError(t, store.server.readAnswer(strings.NewReader(answer), ignoreTable), "read the answer")
	}
}
