// Package dbtest gives tests a real, migrated database: SQLite, or PostgreSQL
// if MILLRACE_TEST_POSTGRES holds the URL of a server on which databases may be created.
package dbtest

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/db/postgres"
	"github.com/millrace/millrace/internal/db/sqlite"
)

// Place is one database, which lasts until its test ends. Each call opens it as a process of its own would.
type Place func(ctx context.Context) (db.DB, error)

// New makes an empty database.
func New(t testing.TB) Place {
	t.Helper()
	if server := os.Getenv("MILLRACE_TEST_POSTGRES"); server != "" {
		return OnPostgres(t, server)
	}
	return OnSQLite(t)
}

// OnSQLite is New for that backend.
func OnSQLite(t testing.TB) Place {
	path := filepath.Join(t.TempDir(), "millrace.db")
	return func(ctx context.Context) (db.DB, error) { return sqlite.Open(ctx, path) }
}

// OnPostgres is New for the server at a URL.
func OnPostgres(t testing.TB, server string) Place {
	t.Helper()
	url := NewPostgresURL(t, server)
	return func(ctx context.Context) (db.DB, error) { return postgres.Open(ctx, url, postgres.Options{}) }
}

// Open opens the database until the test ends.
func (open Place) Open(t testing.TB) db.DB {
	t.Helper()
	database, err := open(t.Context())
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
