package platformtest

import (
	stdsql "database/sql"
	"io/fs"
	"net/url"
	"path/filepath"
	"testing"

	gormsqlite "github.com/libtnb/sqlite"
	"github.com/pressly/goose/v3"

	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/sql"
)

// OlderDatabase has the schema of an earlier release, until it is opened. The pool fills it, with $1 for a parameter.
func OlderDatabase(t testing.TB, version int64) (dbtest.Place, *stdsql.DB) {
	t.Helper()
	place, driver, dialect, folder := string(dbtest.New(t)), gormsqlite.DriverName, goose.DialectSQLite3, "sqlite"
	// The database comes migrated, so this takes an empty file beside it, or an empty schema in it.
	if filepath.IsAbs(place) {
		place += ".older"
	} else {
		address, err := url.Parse(place)
		check(t, err)
		parameters := address.Query()
		parameters.Set("search_path", "older")
		address.RawQuery = parameters.Encode()
		place, driver, dialect, folder = address.String(), "pgx", goose.DialectPostgres, "postgres"
	}
	pool, err := stdsql.Open(driver, place)
	check(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	if dialect == goose.DialectPostgres {
		_, err = pool.ExecContext(t.Context(), "CREATE SCHEMA older")
		check(t, err)
	}
	files, err := fs.Sub(sql.Migrations, folder)
	check(t, err)
	provider, err := goose.NewProvider(dialect, pool, files, goose.WithTableName("schema_version"))
	check(t, err)
	_, err = provider.UpTo(t.Context(), version)
	check(t, err)
	return dbtest.Place(place), pool
}
