package app_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/app"
	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/archive/parquetarchive"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/fieldbus"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/journal/pebblejournal"
	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/latest/pebblelatest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/series/pebbleseries"
	"github.com/millrace/millrace/orchestrator"
	"github.com/millrace/millrace/stages"
	"github.com/millrace/millrace/tracelog"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// plant is a whole Millrace on real stores, into which a test can put faults.
type plant struct {
	*apptest.Server
	app.Settings
	dir         string
	database    dbtest.Place
	ports       []fieldbus.PortConfig
	journalFS   vfs.FS
	wrapJournal func(journal.Journal) journal.Journal
	// Each fault, if set, is called before a write, and its error takes the write's place.
	seriesFault atomic.Pointer[func([]series.Row) error]
	latestFault atomic.Pointer[func() error]
	sqlFault    atomic.Pointer[func() error]
	seriesHangs atomic.Bool

	app    *app.App
	stores app.Stores
	stop   func()
}

func newPlant(t *testing.T, prepare ...func(*plant)) *plant {
	t.Helper()
	t.Parallel()
	p := &plant{
		Server: &apptest.Server{T: t}, dir: t.TempDir(), wrapJournal: func(j journal.Journal) journal.Journal { return j },
		Settings: app.Settings{Limits: model.DefaultLimits, ArchiveEvery: time.Hour, KeepTraces: tracelog.Retention{Age: time.Hour, Bytes: 1 << 30}},
	}
	for _, change := range prepare {
		change(p)
	}
	if p.database == "" {
		p.database = dbtest.New(t)
	}
	p.start()
	t.Cleanup(func() { p.stop() })
	if p.Key == "" {
		p.Key = p.addTenant("Quarry", true).Key
	}
	return p
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (p *plant) start() {
	in := func(name string) string { return filepath.Join(p.dir, name) }
	ctx, cancel := context.WithCancel(context.Background())
	p.stores = app.Stores{
		DB:      faultyDB{must(p.database.Connect(ctx)), p},
		Journal: p.wrapJournal(must(pebblejournal.Open(in("journal"), pebblejournal.Options{FS: p.journalFS}))),
		Series:  faultySeries{must(pebbleseries.Open(in("series"), nil)), p},
		Latest:  faultyLatest{must(pebblelatest.Open(in("latest"), nil)), p},
		Archive: must(parquetarchive.Open(in("archive"))),
	}
	p.Ports = must(fieldbus.New(p.ports))
	p.app = must(app.Open(ctx, p.stores, p.Settings))
	http, mqtt := must(net.Listen("tcp", "127.0.0.1:0")), must(net.Listen("tcp", "127.0.0.1:0"))
	p.HTTP, p.MQTT = http.Addr().String(), mqtt.Addr().String()
	served := make(chan error, 1)
	go func() { served <- p.app.Serve(ctx, http, mqtt) }()
	p.stop = sync.OnceFunc(func() {
		cancel()
		s := p.stores
		if err := errors.Join(<-served, p.Ports.Close(), s.Archive.Close(), s.Latest.Close(), s.Series.Close(), s.Journal.Close(), s.DB.Close()); err != nil {
			p.T.Error(err)
		}
	})
}

// restart also gives the devices new connections.
func (p *plant) restart(devices ...*apptest.Device) {
	p.stop()
	p.start()
	for _, device := range devices {
		device.Connect()
	}
}

// addTenant gives the server as that tenant's administrator sees it.
func (p *plant) addTenant(title string, operator bool) *apptest.Server {
	ctx := p.T.Context()
	user := auth.User{Meta: model.Meta{TenantID: must(p.app.Entities.CreateTenant(ctx, title))}, Email: title + "@example.com", Authority: auth.TenantAdmin, Operator: operator}
	key := must(p.app.Auth.IssueAPIKey(ctx, must(p.app.Auth.CreateUser(ctx, user, "")), "test"))
	return &apptest.Server{T: p.T, HTTP: p.HTTP, MQTT: p.MQTT, Key: key}
}

func (p *plant) exec(statement string, args ...any) {
	p.T.Helper()
	if err := p.stores.DB.Write(p.T.Context(), func(tx *db.Tx) error { return tx.Exec(statement, args...).Error }); err != nil {
		p.T.Fatal(err)
	}
}

// column gives the first column of a query.
func (p *plant) column(query string, args ...any) (values []string) {
	p.T.Helper()
	if err := p.stores.DB.Read(p.T.Context()).Raw(query, args...).Scan(&values).Error; err != nil {
		p.T.Fatal(err)
	}
	return values
}

func (p *plant) expectColumn(query string, want ...string) {
	p.T.Helper()
	if got := p.column(query); !slices.Equal(got, want) {
		p.T.Fatalf("%s\ngives %q; want %q", query, got, want)
	}
}

type faultySeries struct {
	series.Store
	plant *plant
}

func (s faultySeries) Write(ctx context.Context, rows []series.Row) error {
	if s.plant.seriesHangs.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	if fault := s.plant.seriesFault.Load(); fault != nil {
		if err := (*fault)(rows); err != nil {
			return err
		}
	}
	return s.Store.Write(ctx, rows)
}

type faultyLatest struct {
	latest.Store
	plant *plant
}

func (s faultyLatest) Write(ctx context.Context, rows []latest.Row) error {
	if fault := s.plant.latestFault.Load(); fault != nil {
		return (*fault)()
	}
	return s.Store.Write(ctx, rows)
}

type faultyDB struct {
	db.DB
	plant *plant
}

func (d faultyDB) WriteBehind(ctx context.Context, change db.Change) error {
	if fault := d.plant.sqlFault.Load(); fault != nil {
		if err := (*fault)(); err != nil {
			return err
		}
	}
	return d.DB.WriteBehind(ctx, change)
}

type stageFunc func(*stages.Batch)

func (f stageFunc) Run(_ context.Context, batch *stages.Batch) error {
	f(batch)
	return nil
}

// withStage adds a stage after n3.
func withStage(node string, role orchestrator.Role, run stageFunc) func(*plant) {
	return func(p *plant) {
		p.Extend = func(steps []orchestrator.Step) []orchestrator.Step {
			return slices.Insert(steps, 3, orchestrator.Step{Node: node, Role: role, Stage: run})
		}
	}
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v; want %v", what, got, want)
	}
}

// recently is a time, in Unix milliseconds, that is neither ahead nor long past.
func recently() int64 { return time.Now().Add(-10 * time.Minute).UnixMilli() }

var at = apptest.At
