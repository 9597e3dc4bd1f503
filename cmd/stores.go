package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/millrace/millrace/internal/app"
	"github.com/millrace/millrace/internal/archive/mongoarchive"
	"github.com/millrace/millrace/internal/archive/parquetarchive"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/db/postgres"
	"github.com/millrace/millrace/internal/db/sqlite"
	"github.com/millrace/millrace/internal/health"
	"github.com/millrace/millrace/internal/journal/pebblejournal"
	"github.com/millrace/millrace/internal/latest/pebblelatest"
	"github.com/millrace/millrace/internal/latest/redislatest"
	"github.com/millrace/millrace/internal/series/influxseries"
	"github.com/millrace/millrace/internal/series/pebbleseries"
	"github.com/millrace/millrace/runtime"
)

const (
	databaseFile = "millrace.db"
	lockFile     = "millrace.lock"
	adminKeyFile = "admin.key"
	demoKeyFile  = "demo.key"
)

// stores are the open backends, and the lock on their folder.
type stores struct {
	app.Stores
	config config
	opened []io.Closer
	redis  *redislatest.Store
}

// openStores opens nothing that would be new before it knows that no data is left behind.
func openStores(ctx context.Context, settings config) (*stores, error) {
	s := &stores{config: settings}
	for _, open := range []func(context.Context) error{
		s.lockFolder, s.openJournal, s.openDatabase, s.checkInstallation, s.openSeries, s.openLatest, s.openArchive,
	} {
		if err := open(ctx); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// Close goes in the reverse order of opening, so the lock is last.
func (s *stores) Close() (err error) {
	for _, opened := range slices.Backward(s.opened) {
		err = errors.Join(err, opened.Close())
	}
	return err
}

// keep takes the result of an Open.
func (s *stores) keep(opened io.Closer, err error) error {
	if err == nil {
		s.opened = append(s.opened, opened)
	}
	return err
}

func (s *stores) watch(flag, node string, check func(context.Context) (string, error)) {
	s.Servers = append(s.Servers, health.Server{Name: flag, Node: node, Check: check})
}

// lockFolder creates the data folder, keeps other users out of it, and other servers too.
func (s *stores) lockFolder(context.Context) error {
	const ownerOnly = 0o700
	data := s.config.data
	err := os.MkdirAll(data, ownerOnly)
	if err == nil {
		err = os.Chmod(data, ownerOnly)
	}
	if err != nil {
		return fmt.Errorf("prepare the data folder (--data): %w", err)
	}
	lock := flock.New(s.config.in(lockFile))
	locked, err := lock.TryLock()
	if err != nil {
		return fmt.Errorf("lock the data folder %s: %w", data, err)
	}
	if !locked {
		return fmt.Errorf("another Millrace is using %s: stop it, or give this one another --data", data)
	}
	return s.keep(lock, nil)
}

func (s *stores) openJournal(context.Context) (err error) {
	s.Journal, err = pebblejournal.Open(s.config.in("journal"), pebblejournal.Options{})
	return s.keep(s.Journal, err)
}

func (s *stores) openDatabase(ctx context.Context) (err error) {
	if err := checkDatabaseKind(s.config, s.hasReports()); err != nil {
		return err
	}
	if s.DB, err = openDatabase(ctx, s.config, true); err != nil {
		return err
	}
	if server, ok := s.DB.(*postgres.DB); ok {
		s.watch("postgres", "", server.Check)
	}
	return s.keep(s.DB, nil)
}

// openDatabase is exclusive for a server, and not for a command that works beside one.
func openDatabase(ctx context.Context, settings config, exclusive bool) (db.DB, error) {
	if settings.postgres == "" {
		return sqlite.Open(ctx, settings.in(databaseFile))
	}
	return postgres.Open(ctx, settings.postgres, postgres.Options{Exclusive: exclusive})
}

// openUsedDatabase is for a command that must not create one.
func openUsedDatabase(ctx context.Context, settings config) (db.DB, error) {
	if err := checkDatabaseKind(settings, true); err != nil {
		return nil, err
	}
	if _, err := os.Stat(settings.in(databaseFile)); err != nil && settings.postgres == "" {
		return nil, fmt.Errorf("set --data to the server's data folder: %w", err)
	}
	return openDatabase(ctx, settings, false)
}

func (s *stores) openSeries(context.Context) (err error) {
	if s.config.influx.URL == "" {
		s.Series, err = pebbleseries.Open(s.config.in("series"), nil)
		return s.keep(s.Series, err)
	}
	server, err := influxseries.Open(s.config.influx)
	if s.Series = server; err == nil {
		s.watch("influx", runtime.WriteSeries, server.Check)
	}
	return s.keep(server, err)
}

func (s *stores) openLatest(context.Context) error {
	local, err := pebblelatest.Open(s.config.in("latest"), nil)
	if s.Latest = local; err != nil || s.config.redis.URL == "" {
		return s.keep(local, err)
	}
	if s.redis, err = redislatest.Open(s.config.redis, local); err != nil {
		return errors.Join(err, local.Close())
	}
	s.Latest, s.Notifier = s.redis, s.redis
	s.watch("redis", runtime.WriteLatest, s.redis.Check)
	return s.keep(s.redis, nil)
}

func (s *stores) openArchive(context.Context) (err error) {
	if s.config.mongo == "" {
		s.Archive, err = parquetarchive.Open(s.config.in("archive"))
		return s.keep(s.Archive, err)
	}
	server, err := mongoarchive.Open(s.config.mongo)
	if s.Archive = server; err == nil {
		s.watch("mongo", runtime.Archive, server.Check)
	}
	return s.keep(server, err)
}

func (c *config) in(name string) string { return filepath.Join(c.data, name) }
