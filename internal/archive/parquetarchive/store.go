// Package parquetarchive keeps raw reports in Parquet files, which DuckDB and
// pandas read as they are.
//
// There is a folder for each UTC day. A file holds a stretch of one lane and
// is never changed. The names are the only index, so an old day's folder can
// be moved away or deleted while the server runs.
package parquetarchive

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/durable"
)

const (
	folderMode = 0o700
	// Files are written in the top folder under this suffix, out of readers' way.
	unfinishedSuffix = ".unfinished"
)

// Store is an archive.Store on a folder, for one process at a time.
type Store struct {
	dir string
	// Both count report.Raw.Size. A row group is what a writer holds in memory,
	// and what finding one report has to decode.
	groupBytes, fileBytes int
}

var _ archive.Store = (*Store)(nil)

// Open creates dir if need be, and removes what a crash left half written.
func Open(dir string) (*Store, error) {
	if err := prepare(dir); err != nil {
		return nil, fmt.Errorf("open the archive in %s: %w", dir, err)
	}
	return &Store{dir: dir, groupBytes: 4 << 20, fileBytes: 64 << 20}, nil
}

func prepare(dir string) error {
	if err := os.MkdirAll(dir, folderMode); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), unfinishedSuffix) {
			if err := os.Remove(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return durable.SyncFolder(vfs.Default, filepath.Join(dir, ".."))
}

// Close has nothing to release: each call closes the files that it opened.
func (s *Store) Close() error { return nil }

// syncDay makes the names in a day's folder, and the folder's own, durable.
func (s *Store) syncDay(d day) error {
	return errors.Join(durable.SyncFolder(vfs.Default, s.folder(d)), durable.SyncFolder(vfs.Default, s.dir))
}
