package db

import (
	"context"
	stdsql "database/sql"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"

	"github.com/millrace/millrace/sql"
)

// Migrate applies the migrations in the named folder of sql/. It refuses a
// database that a newer release has migrated.
func Migrate(ctx context.Context, pool *stdsql.DB, dialect goose.Dialect, folder string) error {
	files, err := fs.Sub(sql.Migrations, folder)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, pool, files, goose.WithTableName("schema_version"))
	if err != nil {
		return fmt.Errorf("load migrations: %w", err)
	}
	stored, known, err := provider.GetVersions(ctx)
	if err != nil {
		return fmt.Errorf("read schema version: %w", err)
	}
	if stored > known {
		return fmt.Errorf("the database has schema version %d and this release knows only %d: run a newer Millrace", stored, known)
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("migrate schema: %w", err)
	}
	return nil
}
