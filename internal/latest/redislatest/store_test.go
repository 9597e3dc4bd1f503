package redislatest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/latest/latesttest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/servertest"
)

// audited fails a Read of a whole entity unless Redis holds the same.
type audited struct {
	*Store
	t      *testing.T
	reader reader
}

func (a audited) Read(ctx context.Context, entity uuid.UUID, keys ...string) (values, error) {
	all, err := a.Store.Read(ctx, entity)
	if len(all) == 0 { // a deletion follows in the background
		a.reader.await(a.t, fleet{entity: nil})
	}
	if err := errors.Join(err, a.reader.holds(ctx, entity, all)); err != nil {
		return nil, err
	}
	return a.Store.Read(ctx, entity, keys...)
}

func runContract(t *testing.T, store *Store, r reader) {
	latesttest.Run(t, func(t *testing.T) latest.Store { return audited{store, t, r} })
}

func start(t testing.TB, args ...string) (server *servertest.Server, url string, r reader) {
	server = servertest.Start(t, servertest.Redis, args...)
	return server, server.URL(server.Address), readerOf(t, server)
}

func TestContract(t *testing.T) {
	t.Parallel()
	_, url, r := start(t)
	runContract(t, open(t, url), r)
}

// Other programs parse this text.
func TestLayout(t *testing.T) {
	t.Parallel()
	_, url, r := start(t)
	store, id := open(t, url), uuid.MustParse("784f394c-42b6-435a-983c-b7beff2784f9")
	at := func(value model.Value) model.Newest {
		return model.Newest{Time: 1767225600000_000001, Arrived: 1767225600250_000000, Value: value}
	}
	latesttest.Write(t, store, id, values{
		"on": at(model.Bool(true)), "rpm": at(model.Int(1<<53 + 1)), "温度.12": at(model.Float(21)),
		"mode\r\nFLUSHALL": at(model.String("a\"\n")), "axes": at(model.JSON(`[1,2]`)),
	})
	const times = `,"ts":1767225600000,"timeNs":1767225600000000001,"arrivedNs":1767225600250000000}`
	check(t, r.hashIs(t.Context(), "millrace:latest:{784f394c-42b6-435a-983c-b7beff2784f9}", map[string]string{
		"on":               `{"value":true,"type":"boolean"` + times,
		"rpm":              `{"value":9007199254740993,"type":"long"` + times,
		"温度.12":            `{"value":21.0,"type":"double"` + times,
		"mode\r\nFLUSHALL": `{"value":"a\"\n","type":"string"` + times,
		"axes":             `{"value":[1,2],"type":"json"` + times,
	}))
}

func TestWideEntityGoesInShortCommands(t *testing.T) {
	t.Parallel()
	_, url, r := start(t)
	fibre := values{}
	for point := range 40 * commandFields {
		fibre[fmt.Sprint("temperature.", point)] = latesttest.At(0, model.Int(1))
	}
	latesttest.Write(t, open(t, url), uuid.New(), fibre)
	stats, err := r.Info(t.Context(), "commandstats").Result()
	_, stats, _ = strings.Cut(stats, "cmdstat_hset:")
	var calls int
	if _, scanErr := fmt.Sscanf(stats, "calls=%d", &calls); err != nil || scanErr != nil || calls < 40 {
		t.Errorf("it took %d commands (%v, %v); want 40 or more", calls, err, scanErr)
	}
}

func TestNamesFollowTheDirectory(t *testing.T) {
	t.Parallel()
	_, url, r := start(t)
	tenant, pump, belt := uuid.New(), uuid.New(), uuid.New()
	var names sync.Map
	directory := func(id uuid.UUID) *model.Device {
		if name, ok := names.Load(id); ok {
			return &model.Device{ID: id, TenantID: tenant, Name: name.(string)}
		}
		return nil
	}
	expect := func(want map[string]string) {
		t.Helper()
		eventually(t, func() error { return r.hashIs(t.Context(), "millrace:devices:{"+tenant.String()+"}", want) })
	}
	fs := vfs.NewMem()
	store := openOn(t, Options{URL: url}, openLocal(t, fs))
	store.UseDirectory(directory)
	names.Store(pump, "north")
	names.Store(belt, "south")
	check(t, fleet{pump: nil, belt: nil}.report(t.Context(), store, 1))
	expect(map[string]string{"north": pump.String(), "south": belt.String()})

	names.Store(pump, "south")
	names.Store(belt, "north")
	expect(map[string]string{"south": pump.String(), "north": belt.String()})
	check(t, r.FlushAll(t.Context()).Err())
	expect(map[string]string{"south": pump.String(), "north": belt.String()})

	// Changes of which Redis heard nothing before a restart.
	check(t, store.Close())
	local := openLocal(t, fs)
	check(t, local.Delete(t.Context(), belt))
	names.Delete(belt)
	names.Store(pump, "east")
	openOn(t, Options{URL: url}, local).UseDirectory(directory)
	expect(map[string]string{"east": pump.String()})
	r.await(t, fleet{pump: count(1), belt: nil})
}

func TestListenersHearOfChangesAndOfGaps(t *testing.T) {
	t.Parallel()
	server, url, r := start(t)
	server.Kill()
	store := openOn(t, Options{URL: url}, nil)
	await := listen(t, store)
	for range 2 {
		server.Start()
		await()
		eventually(t, func() error { return store.Notify(t.Context()) })
		await()
		check(t, r.Publish(t.Context(), "millrace:switches", "from a script").Err())
		await()
		server.Kill()
	}
}

// BenchmarkWrite times a row of three values, in calls of 25 rows, and gives Redis's CPU time for it.
func BenchmarkWrite(b *testing.B) {
	_, url, r := start(b)
	store, devices := open(b, url), newFleet(1000)
	for entity := range devices {
		value := latesttest.At(0, model.Float(21.4))
		devices[entity] = values{"temperature": value, "humidity": value, "pressure": value}
	}
	rows := devices.rows()
	check(b, store.Write(b.Context(), rows))
	seconds := func() (total float64) {
		cpu := r.UniversalClient.(*redis.Client).InfoMap(b.Context(), "cpu")
		var user, system float64
		_, err := fmt.Sscan(cpu.Item("CPU", "used_cpu_user")+" "+cpu.Item("CPU", "used_cpu_sys"), &user, &system)
		check(b, err)
		return user + system
	}
	before := seconds()
	for i := 0; b.Loop(); i++ {
		if at := i % len(rows); at%25 == 0 {
			check(b, store.Write(b.Context(), rows[at:at+25]))
		}
	}
	b.ReportMetric((seconds()-before)*1e9/float64(b.N), "server-ns/op")
}
