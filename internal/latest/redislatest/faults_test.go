package redislatest

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/internal/latest/latesttest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/servertest"
)

func TestRedisIsRebuiltWithoutTraffic(t *testing.T) {
	t.Parallel()
	server, url, r := start(t)
	local, devices := openLocal(t, vfs.NewMem()), newFleet(300)
	check(t, local.Write(t.Context(), devices.rows()))
	for entity := range devices {
		check(t, r.Set(t.Context(), keyOf(valuesPrefix, entity), "not a hash", 0).Err())
		break
	}
	store := openOn(t, Options{URL: url}, local)
	r.await(t, devices)

	check(t, r.FlushAll(t.Context()).Err())
	r.await(t, devices)

	// The snapshot has the newest stamp, and lacks only the last write.
	r.awaitRest(t)
	check(t, r.Save(t.Context()).Err())
	check(t, devices.report(t.Context(), store, 1))
	server.Kill()
	server.Start()
	r.await(t, devices)
}

func TestOutageIsMadeGood(t *testing.T) {
	t.Parallel()
	server, url, r := start(t)
	store, pump, gone := open(t, url), uuid.New(), uuid.New()
	check(t, fleet{pump: nil, gone: nil}.report(t.Context(), store, 1))
	check(t, r.Save(t.Context()).Err())
	server.Kill()
	for range 2 {
		if err := (fleet{pump: nil}).report(t.Context(), store, 2); err == nil || !strings.Contains(err.Error(), "Redis at "+server.Address) {
			t.Errorf("Write() = %v; want an error that names the server", err)
		}
	}
	check(t, store.Delete(t.Context(), gone))
	check(t, store.Sync(t.Context()))
	latesttest.Expect(t, store, pump, count(2))
	server.Start()
	r.await(t, fleet{pump: count(2), gone: nil})
}

func TestRebuildsNeverUndoWrites(t *testing.T) {
	t.Parallel()
	_, url, r := start(t)
	store := open(t, url)
	var lanes errgroup.Group
	var writing atomic.Int32
	for range 4 {
		writing.Add(1)
		lanes.Go(func() error {
			defer writing.Add(-1)
			devices := newFleet(5)
			for n := range int64(150) {
				if err := devices.report(t.Context(), store, n); err != nil {
					return err
				}
				for entity := range devices {
					if err := r.holds(t.Context(), entity, count(n)); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	for rebuilder := (keeper{Store: store}); writing.Load() > 0; {
		check(t, rebuilder.rebuild(t.Context()))
	}
	check(t, lanes.Wait())
}

func TestCatchUpAfterACrashMovesNothingBack(t *testing.T) {
	t.Parallel()
	_, url, r := start(t)
	fs, pump, fresh := vfs.NewCrashableMem(), uuid.New(), uuid.New()
	store := openOn(t, Options{URL: url}, openLocal(t, fs))
	check(t, fleet{pump: nil}.report(t.Context(), store, 0))
	check(t, store.Sync(t.Context()))
	corrected := latesttest.At(2, model.Int(-1))
	corrected.Arrived++
	reports := []values{count(1), count(2), {"count": corrected}}
	for _, report := range reports {
		check(t, store.Write(t.Context(), fleet{pump: report, fresh: report}.rows()))
	}
	crashed := fs.CrashClone(vfs.CrashCloneCfg{})
	check(t, store.Close())

	store = openOn(t, Options{URL: url}, openLocal(t, crashed))
	store.UseDirectory(func(id uuid.UUID) *model.Device { return &model.Device{ID: id, Name: id.String()} })
	r.awaitRest(t)
	latesttest.Expect(t, store, pump, count(0))
	for _, report := range reports {
		check(t, store.Write(t.Context(), fleet{pump: report, fresh: report}.rows()))
		check(t, r.holds(t.Context(), pump, reports[2]))
		check(t, r.holds(t.Context(), fresh, reports[2]))
	}
	check(t, fleet{pump: nil}.report(t.Context(), store, 9))
	check(t, r.holds(t.Context(), pump, count(9)))
}

func TestCallsEndWhileRedisHangs(t *testing.T) {
	t.Parallel()
	server, _, r := start(t)
	proxy := servertest.NewProxy(t, server.Address)
	store, devices := open(t, server.URL(proxy.Address)), newFleet(3)
	check(t, devices.report(t.Context(), store, 1))
	proxy.Hang()
	for scheme, store := range map[string]*Store{
		"redis": store, "rediss": open(t, "rediss://"+proxy.Address),
		"cluster": open(t, "redis+cluster://"+proxy.Address), "sentinel": open(t, "redis+sentinel://"+proxy.Address+"/plant"),
	} {
		for name, call := range map[string]func(context.Context) error{
			"Write":  func(ctx context.Context) error { return devices.report(ctx, store, 2) },
			"Check":  func(ctx context.Context) error { _, err := store.Check(ctx); return err },
			"Notify": store.Notify,
			"Listen": func(ctx context.Context) error { store.Listen(ctx, func() {}); return ctx.Err() },
		} {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			began := time.Now()
			if err := call(ctx); err == nil || time.Since(began) >= exchangeTimeout/2 {
				t.Errorf("%s: %s() = %v after %v; want an error at its deadline", scheme, name, err, time.Since(began))
			}
			cancel()
		}
	}
	proxy.Resume()
	r.await(t, devices)
}

// holdingProxy keeps back the first request that has a text, until release has
// sent it and the server has answered or hung up.
func holdingProxy(t *testing.T, target, text string) (address string, release func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	var holding atomic.Bool
	held := make(chan func(), 1)
	serve := func(client, server net.Conn) {
		ended := make(chan struct{})
		go func() { _, _ = io.Copy(client, server); _ = client.Close(); close(ended) }()
		for buffer := make([]byte, 64<<10); ; {
			size, err := client.Read(buffer)
			if err != nil {
				_ = server.Close()
				return
			}
			if request := string(buffer[:size]); strings.Contains(request, text) && !holding.Swap(true) {
				held <- func() { _, _ = fmt.Fprint(server, request, "QUIT\r\n"); <-ended }
				return
			}
			_, _ = server.Write(buffer[:size])
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", target); err == nil {
				go serve(client, server)
			}
		}
	}()
	return listener.Addr().String(), func() { (<-held)() }
}

func TestWriteThatTimedOutCannotLandLater(t *testing.T) {
	t.Parallel()
	server, _, r := start(t)
	address, release := holdingProxy(t, server.Address, `"value":2,`)
	store, pump := open(t, server.URL(address)), uuid.New()
	devices := fleet{pump: nil}
	check(t, devices.report(t.Context(), store, 1))
	r.awaitRest(t)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if err := devices.report(ctx, store, 2); err == nil {
		t.Fatal("a write that was held up succeeded")
	}
	check(t, devices.report(t.Context(), store, 3))
	release()
	check(t, r.holds(t.Context(), pump, count(3)))
}
