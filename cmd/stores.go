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
	"github.com/millrace/millrace/internal/archive/parquetarchive"
	"github.com/millrace/millrace/internal/db/sqlite"
	"github.com/millrace/millrace/internal/journal/pebblejournal"
	"github.com/millrace/millrace/internal/latest/pebblelatest"
	"github.com/millrace/millrace/internal/series/pebbleseries"
)

const (
	databaseFile = "millrace.db"
	adminKeyFile = "admin.key"
	demoKeyFile  = "demo.key"
)

// stores are the open backends, and the lock on their folder.
type stores struct {
	app.Stores
	opened []io.Closer
}

func openStores(ctx context.Context, data string) (*stores, error) {
	s := &stores{}
	in := func(name string) string { return filepath.Join(data, name) }
	for _, open := range []func() (io.Closer, error){
		func() (io.Closer, error) { return lockFolder(data) },
		func() (_ io.Closer, err error) { s.DB, err = sqlite.Open(ctx, in(databaseFile)); return s.DB, err },
		func() (_ io.Closer, err error) {
			s.Journal, err = pebblejournal.Open(in("journal"), pebblejournal.Options{})
			return s.Journal, err
		},
		func() (_ io.Closer, err error) {
			s.Series, err = pebbleseries.Open(in("series"), nil)
			return s.Series, err
		},
		func() (_ io.Closer, err error) {
			s.Latest, err = pebblelatest.Open(in("latest"), nil)
			return s.Latest, err
		},
		func() (_ io.Closer, err error) {
			s.Archive, err = parquetarchive.Open(in("archive"))
			return s.Archive, err
		},
	} {
		opened, err := open()
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s.opened = append(s.opened, opened)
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

// lockFolder creates the data folder, keeps other users out of it, and other servers too.
func lockFolder(data string) (io.Closer, error) {
	const ownerOnly = 0o700
	if err := errors.Join(os.MkdirAll(data, ownerOnly), os.Chmod(data, ownerOnly)); err != nil {
		return nil, fmt.Errorf("prepare the data folder (--data): %w", err)
	}
	lock := flock.New(filepath.Join(data, "millrace.lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data folder %s: %w", data, err)
	}
	if !locked {
		return nil, fmt.Errorf("another Millrace is using %s: stop it, or give this one another --data", data)
	}
	return lock, nil
}
