// Package dbtest gives tests a real, migrated database: SQLite, or PostgreSQL
// if MILLRACE_TEST_POSTGRES holds the URL of a server on which databases may be created.
package dbtest

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/db/postgres"
	"github.com/millrace/millrace/internal/db/sqlite"
)

// Place is the path or URL of a database that lasts until its test ends.
type Place string

// New makes an empty database.
func New(t testing.TB) Place {
	t.Helper()
	if server := os.Getenv("MILLRACE_TEST_POSTGRES"); server != "" {
		return OnPostgres(t, server)
	}
	return onSQLite(t)
}

// onSQLite copies a file that is migrated once, as migrating takes most tests longer than all else.
func onSQLite(t testing.TB) Place {
	path := filepath.Join(t.TempDir(), "millrace.db")
	template, err := sqliteTemplate()
	check(t, err)
	check(t, os.WriteFile(path, template, 0o600))
	return Place(path)
}

var sqliteTemplate = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "millrace-template")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "millrace.db")
	database, err := sqlite.Open(context.Background(), path)
	if err == nil {
		err = database.Close()
	}
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
})

// Connect opens the database as a process of its own would. The caller closes it.
func (p Place) Connect(ctx context.Context) (db.DB, error) {
	if filepath.IsAbs(string(p)) {
		return sqlite.Open(ctx, string(p))
	}
	return postgres.Open(ctx, string(p), postgres.Options{})
}

// Open is Connect until the test ends.
func (p Place) Open(t testing.TB) db.DB {
	t.Helper()
	database, err := p.Connect(t.Context())
	check(t, err)
	t.Cleanup(func() {
		if err := database.Close(); err != nil {
			t.Error(err)
		}
	})
	return database
}

// Open makes an empty database that is closed when the test ends.
func Open(t testing.TB) db.DB {
	t.Helper()
	return New(t).Open(t)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
