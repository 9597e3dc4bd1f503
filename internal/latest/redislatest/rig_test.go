package redislatest

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/latest/latesttest"
	"github.com/millrace/millrace/internal/latest/pebblelatest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/servertest"
)

type values = latesttest.Values

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			check(t, err)
			return
		}
	}
}

func openLocal(t testing.TB, fs vfs.FS) *pebblelatest.Store {
	t.Helper()
	local, err := pebblelatest.Open("latest", fs)
	check(t, err)
	return local
}

func openOn(t testing.TB, options Options, local Local) *Store {
	t.Helper()
	store, err := Open(options, local)
	check(t, err)
	t.Cleanup(func() { _ = store.Close() }) // which a test may have done
	return store
}

func open(t testing.TB, url string) *Store {
	t.Helper()
	return openOn(t, Options{URL: url}, openLocal(t, vfs.NewMem()))
}

// reader is another program that reads Redis.
type reader struct{ redis.UniversalClient }

func readerOf(t testing.TB, servers ...*servertest.Server) reader {
	options := &redis.UniversalOptions{}
	for _, server := range servers {
		options.Addrs = append(options.Addrs, server.Address)
	}
	client := redis.NewUniversalClient(options)
	t.Cleanup(func() { check(t, client.Close()) })
	return reader{client}
}

func (r reader) hashIs(ctx context.Context, key string, want map[string]string) error {
	if got, err := r.HGetAll(ctx, key).Result(); err != nil || !maps.Equal(got, want) {
		return fmt.Errorf("%s is %.400s, %v; want %.400s", key, fmt.Sprint(got), err, fmt.Sprint(want)) //nolint:errorlint // may be nil
	}
	return nil
}

func (r reader) holds(ctx context.Context, entity uuid.UUID, want values) error {
	fields := map[string]string{}
	for key, value := range want {
		fields[key] = string(appendValue(nil, value))
	}
	return r.hashIs(ctx, "millrace:latest:{"+entity.String()+"}", fields)
}

func (r reader) await(t testing.TB, want fleet) {
	t.Helper()
	for entity, values := range want {
		eventually(t, func() error { return r.holds(t.Context(), entity, values) })
	}
}

type fleet map[uuid.UUID]values

func count(n int64) values { return values{"count": latesttest.At(n, model.Int(n))} }

func newFleet(size int) fleet {
	devices := fleet{}
	for range size {
		devices[uuid.New()] = count(0)
	}
	return devices
}

func (f fleet) rows() (rows []latest.Row) {
	for entity, values := range f {
		row := latest.Row{Entity: entity}
		for key, value := range values {
			row.Values = append(row.Values, latest.Entry{Key: key, Newest: value})
		}
		rows = append(rows, row)
	}
	return rows
}

// report has each device count up to n.
func (f fleet) report(ctx context.Context, store latest.Store, n int64) error {
	for entity := range f {
		f[entity] = count(n)
	}
	return store.Write(ctx, f.rows())
}

// awaitRest returns once the store has finished a look at Redis that began after the call.
func (r reader) awaitRest(t testing.TB) {
	t.Helper()
	stamps := map[string]bool{}
	eventually(t, func() error {
		if stamps[r.Get(t.Context(), "millrace:stamp:{0}").Val()] = true; len(stamps) < 3 {
			return fmt.Errorf("saw only the stamps %v", stamps)
		}
		return nil
	})
}

func contains(text string, err error, want string) error {
	if err == nil && !strings.Contains(text, want) {
		return fmt.Errorf("%q lacks %q", text, want)
	}
	return err
}

// listen gives a function that waits for the next call of changed.
func listen(t *testing.T, store *Store) (await func()) {
	calls := make(chan struct{}, 100)
	go store.Listen(t.Context(), func() { calls <- struct{}{} })
	return func() {
		t.Helper()
		select {
		case <-calls:
		case <-time.After(30 * time.Second):
			t.Fatal("changed was not called")
		}
	}
}
