package influxseries

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/series/seriestest"
	"github.com/millrace/millrace/internal/servertest"
)

// anyServer is the server that MILLRACE_TEST_INFLUX names, or else a new one.
func anyServer(t testing.TB) Options {
	if address := os.Getenv("MILLRACE_TEST_INFLUX"); address != "" {
		return Options{
			URL: address, Token: os.Getenv("MILLRACE_TEST_INFLUX_TOKEN"),
			Org: os.Getenv("MILLRACE_TEST_INFLUX_ORG"), Bucket: os.Getenv("MILLRACE_TEST_INFLUX_BUCKET"),
		}
	}
	return ownServer(t)
}

func ownServer(t testing.TB) Options {
	return Options{URL: "http://" + servertest.Start(t, servertest.Influx).Address, Bucket: "plant"}
}

func open(t testing.TB, options Options) *Store {
	t.Helper()
	store, err := Open(options)
	must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if _, refused := errors.AsType[series.Refusals](err); err == nil || refused || strings.Contains(err.Error(), servertest.Password) {
		t.Fatalf("got %v; want an ordinary error without the password", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
}

// ask gives the tags and cells of each row, without its time.
func ask(t testing.TB, store *Store, statement string) string {
	t.Helper()
	var rows []string
	_, err := store.server.query(t.Context(), statement, func(part table) error {
		for _, row := range part.Values {
			rows = append(rows, strings.TrimPrefix(fmt.Sprint(part.Tags, row[1:]), "map[] "))
		}
		return nil
	})
	must(t, err)
	return strings.Join(rows, " ")
}

func wantAnswer(t *testing.T, store *Store, statement, want string) {
	t.Helper()
	if got := ask(t, store, statement); got != want {
		t.Errorf("%s gives %s; want %s", statement, got, want)
	}
}

func rowOf(entity uuid.UUID, name string, at int64, key string, value model.Value) series.Row {
	return series.Row{Entity: entity, Name: name, Readings: []model.Reading{{Key: key, Time: at, Value: value}}}
}

// traffic watches a store's requests.
type traffic struct {
	http.RoundTripper
	requests, largest int64
}

func watch(store *Store) *traffic {
	watched := &traffic{RoundTripper: store.server.client.Transport}
	store.server.client.Transport = watched
	return watched
}

func (w *traffic) RoundTrip(request *http.Request) (*http.Response, error) {
	w.requests, w.largest = w.requests+1, max(w.largest, request.ContentLength)
	return w.RoundTripper.RoundTrip(request)
}

func TestContract(t *testing.T) {
	options := anyServer(t)
	t.Run("late points", func(t *testing.T) {
		seriestest.Run(t, func(t *testing.T) series.Store { return open(t, options) })
	})
	t.Run("live points", func(t *testing.T) {
		seriestest.Run(t, func(t *testing.T) series.Store {
			store := open(t, options)
			store.frontier.opened = 0
			return store
		})
	})
}

func TestHistory(t *testing.T) {
	options := anyServer(t)
	store := open(t, options)
	now := time.Now().UnixNano()

	t.Run("is easy to query, whatever types other devices send", func(t *testing.T) {
		kiln, name := uuid.New(), "Kiln "+uuid.NewString()
		must(t, store.Write(t.Context(), []series.Row{
			rowOf(uuid.New(), "Oven", now, "temperature", model.String("hot")), rowOf(uuid.New(), "Stove", now, "temperature", model.Bool(true)),
			rowOf(kiln, name, now, "temperature", model.Int(20)), rowOf(kiln, name, now+1, "temperature", model.Float(21.5)),
			rowOf(kiln, name, now+2, "temperature", model.String("24.50")), rowOf(kiln, name, now+3, "temperature", model.String("ERR")),
		}))
		wantAnswer(t, store, `SELECT mean("temperature"), last("temperature~text"), count("temperature~kind") FROM "telemetry" WHERE "device" = '`+name+`'`, "[22 ERR <nil>]")
	})

	t.Run("replaces a point that an earlier run dated ahead", func(t *testing.T) {
		pump, ahead := uuid.New(), now+time.Hour.Nanoseconds()
		seriestest.Write(t, store, pump, "rpm", series.Point{Time: ahead - 1, Value: model.Int(1)}, series.Point{Time: ahead, Value: model.String("off")})
		rewritten := series.Point{Time: ahead, Value: model.Int(5)}
		seriestest.Write(t, open(t, options), pump, "rpm", rewritten)
		seriestest.Expect(t, store, series.Query{Entity: pump, Key: "rpm", From: ahead, To: math.MaxInt64}, rewritten)
	})

	t.Run("refuses only the outermost times", func(t *testing.T) {
		pump := uuid.New()
		wantRefusals(t, store, "1677", func(i int) bool { return i != 1 }, []series.Row{
			rowOf(pump, "", minTime-1, "rpm", model.Int(0)), rowOf(pump, "", now, "rpm", model.Int(1)), rowOf(pump, "", maxTime+1, "rpm", model.Int(2)),
		})
		seriestest.Expect(t, store, seriestest.Everything(pump, "rpm"), series.Point{Time: now, Value: model.Int(1)})
	})

	t.Run("takes a large report in requests of bounded size", func(t *testing.T) {
		store, fibre := open(t, options), series.Row{Entity: uuid.New()}
		seen, value := watch(store), func(i int) model.Value { return model.String(strings.Repeat("x", i)) }
		for i := range 2000 {
			fibre.Readings = append(fibre.Readings, model.Reading{Key: fmt.Sprint("t.", i), Time: now, Value: value(i)})
		}
		must(t, store.Write(t.Context(), []series.Row{fibre}))
		if seen.largest > requestBytes*3/2 {
			t.Errorf("a request has %d bytes", seen.largest)
		}
		for _, i := range []int{0, 1234, 1999} {
			seriestest.Expect(t, store, seriestest.Everything(fibre.Entity, fmt.Sprint("t.", i)), series.Point{Time: now, Value: value(i)})
		}
		wantAnswer(t, store, fmt.Sprintf(`SHOW SERIES WHERE device_id = '%s'`, fibre.Entity), "[]")
	})
}

func TestOutages(t *testing.T) {
	server := servertest.Start(t, servertest.Influx)
	proxy := servertest.NewProxy(t, server.Address)
	store, pump := open(t, Options{URL: server.URL(proxy.Address), Bucket: "plant/year"}), uuid.New()
	point := series.Point{Time: 1e18, Value: model.Int(1)}
	calls := []func(context.Context) error{
		func(ctx context.Context) error {
			return store.Write(ctx, []series.Row{rowOf(pump, "", point.Time, "rpm", point.Value)})
		},
		func(ctx context.Context) error { _, err := store.Check(ctx); return err },
		func(ctx context.Context) error {
			_, err := store.Read(ctx, seriestest.Everything(pump, "rpm"))
			return err
		},
		func(ctx context.Context) error {
			_, err := store.Summarize(ctx, pump, "rpm", []int64{0, 9})
			return err
		},
	}
	for _, call := range calls {
		must(t, call(t.Context()))
		wantAnswer(t, store, "DROP DATABASE plant", "")
	}
	_, err := store.Check(t.Context())
	must(t, err)
	wantAnswer(t, store, "SHOW SERIES", "")
	must(t, calls[0](t.Context()))

	proxy.Hang()
	for _, call := range calls {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		wantError(t, call(ctx), "InfluxDB at "+proxy.Address, "deadline exceeded")
		cancel()
	}
	proxy.Resume()
	server.Kill()
	for _, call := range calls {
		wantError(t, call(t.Context()), "InfluxDB at "+proxy.Address)
	}
	server.Start()
	seriestest.Expect(t, store, seriestest.Everything(pump, "rpm"), point)
}

func TestSecureServer(t *testing.T) {
	server := servertest.StartSecure(t, servertest.Influx)
	as := func(token, bucket string) *Store {
		return open(t, Options{URL: "https://" + server.Address, Token: token, Bucket: bucket, TLS: server.TLS()})
	}
	check := func(store *Store) error { _, err := store.Check(t.Context()); return err }
	ask(t, as("", "plant"), "CREATE USER millrace WITH PASSWORD '"+servertest.Password+"' WITH ALL PRIVILEGES")
	admin, login := as("millrace:"+servertest.Password, "plant"), "clerk:"+servertest.Password+" a:b"
	must(t, check(admin))
	ask(t, admin, "CREATE USER clerk WITH PASSWORD '"+servertest.Password+" a:b'")

	wantError(t, check(as(login, "other")), `CREATE DATABASE "other"`)
	wantError(t, as(login, "other").Write(t.Context(), nil), "CREATE DATABASE")
	for _, half := range []string{"READ", "WRITE"} {
		ask(t, admin, "GRANT "+half+" ON plant TO clerk")
		wantError(t, check(as(login, "plant")), "GRANT ALL")
	}
	ask(t, admin, "GRANT ALL ON plant TO clerk")
	pump, point := uuid.New(), series.Point{Time: 1e18, Value: model.Int(1)}
	seriestest.Write(t, as(login, "plant"), pump, "rpm", point)
	seriestest.Expect(t, as(login, "plant"), seriestest.Everything(pump, "rpm"), point)

	wantError(t, check(as("nobody:"+servertest.Password, "plant")), server.Address, "user:password")
	wantError(t, check(as(servertest.Password, "plant")), "user:password")
	wantError(t, check(open(t, Options{URL: "https://" + server.Address, Token: login, Bucket: "plant"})), "certificate")
	wantError(t, check(open(t, Options{URL: "http://" + server.Address, Token: login, Bucket: "plant"})), "HTTPS")
}

func TestOpenChecksItsOptions(t *testing.T) {
	for options, complaint := range map[Options]string{
		{URL: "http://u:" + servertest.Password + "@127.0.0.1", Bucket: "b"}:      "no login",
		{URL: "http://127.0.0.1?p=" + servertest.Password, Bucket: "b"}:           "no login",
		{URL: "http://u:" + servertest.Password, Bucket: "b"}:                     "must look like",
		{URL: "127.0.0.1:8086", Bucket: "b"}:                                      "must look like",
		{URL: "http://127.0.0.1", Token: servertest.Password + "\n", Bucket: "b"}: "line break",
		{URL: "http://127.0.0.1"}:                                                 "bucket",
	} {
		_, err := Open(options)
		wantError(t, err, complaint)
	}
}
