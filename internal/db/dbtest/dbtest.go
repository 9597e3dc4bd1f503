// Package dbtest gives tests a real, migrated database.
package dbtest

import (
	"path/filepath"
	"testing"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/db/sqlite"
)

// Open makes an empty database that is closed when the test ends.
func Open(t testing.TB) db.DB {
	t.Helper()
	database, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "millrace.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := database.Close(); err != nil {
			t.Error(err)
		}
	})
	return database
}
