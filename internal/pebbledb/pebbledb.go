// Package pebbledb opens Pebble the way that every embedded store needs it.
package pebbledb

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
)

// formatKey holds the version of a store's own format. Stores begin their keys with other bytes.
var formatKey = []byte("\x00format")

// Open creates or opens the store in dir, and refuses one whose format is
// newer than the given one.
func Open(dir string, format int, options *pebble.Options) (*pebble.DB, error) {
	log := logger{dir}
	options.Logger, options.EventListener = log, &pebble.EventListener{BackgroundError: log.backgroundError}
	// Named, since the newest version changes with the library and cannot be undone.
	options.FormatMajorVersion = pebble.FormatValueSeparation
	store, err := pebble.Open(dir, options)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	if err := checkFormat(store, format); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", dir, err), store.Close())
	}
	return store, nil
}

func checkFormat(store *pebble.DB, format int) error {
	value, closer, err := store.Get(formatKey)
	if errors.Is(err, pebble.ErrNotFound) {
		// A flush makes it durable in a store that keeps no log, too.
		return errors.Join(store.Set(formatKey, []byte(strconv.Itoa(format)), pebble.NoSync), store.Flush())
	}
	if err != nil {
		return err
	}
	if stored, err := strconv.Atoi(string(value)); err != nil || stored > format {
		return errors.Join(
			fmt.Errorf("it has format %s and this release knows only %d: run a newer Millrace", value, format), closer.Close())
	}
	return closer.Close()
}

type logger struct{ dir string }

func (l logger) Infof(format string, args ...any) {
	slog.Debug(fmt.Sprintf(format, args...), "store", l.dir)
}

func (l logger) Errorf(format string, args ...any) {
	slog.Error(fmt.Sprintf(format, args...), "store", l.dir)
}

// backgroundError ends the process on a full disk, where Pebble would try again without pause and never return.
func (l logger) backgroundError(err error) {
	if errors.Is(err, syscall.ENOSPC) {
		l.Fatalf("the disk is full: make room and start again; what was acknowledged is kept: %v", err)
	}
	l.Errorf("background error: %v", err)
}

// Fatalf must not return: Pebble would then report a failed commit as done.
func (l logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	os.Exit(1)
}
