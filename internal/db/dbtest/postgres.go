package dbtest

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/millrace/millrace/internal/db/postgres"
	"github.com/millrace/millrace/sql"
)

// OnPostgres makes a migrated database on a server, and drops it when the test ends.
// It is the clone of a template, which stays on the server for later runs.
func OnPostgres(t testing.TB, server string) Place {
	t.Helper()
	name, template := "millrace_test_"+strings.ToLower(rand.Text()), templateName(t)
	administer(t, server, func(ctx context.Context, admin *pgx.Conn) error {
		if err := ensureTemplate(ctx, admin, inDatabase(t, server, template+"_draft"), template); err != nil {
			return err
		}
		return execAll(ctx, admin, "CREATE DATABASE "+name+" TEMPLATE "+template)
	})
	t.Cleanup(func() {
		administer(t, server, func(ctx context.Context, admin *pgx.Conn) error {
			return execAll(ctx, admin, "DROP DATABASE "+name+" WITH (FORCE)")
		})
	})
	return Place(inDatabase(t, server, name))
}

// templateName changes with the migrations.
func templateName(t testing.TB) string {
	files, err := fs.Glob(sql.Migrations, "postgres/*")
	check(t, err)
	hash := sha256.New()
	for _, file := range files {
		text, err := sql.Migrations.ReadFile(file)
		check(t, err)
		hash.Write(text)
	}
	return fmt.Sprintf("millrace_template_%.8x", hash.Sum(nil))
}

// ensureTemplate takes a lock, because packages are tested side by side, and names the template only once it is whole.
func ensureTemplate(ctx context.Context, admin *pgx.Conn, draftURL, template string) error {
	if err := execAll(ctx, admin, "SELECT pg_advisory_lock(hashtext('millrace_template'))"); err != nil {
		return err
	}
	var exists bool
	if err := admin.QueryRow(ctx, "SELECT EXISTS (SELECT 1 FROM pg_database WHERE datname = $1)", template).Scan(&exists); err != nil || exists {
		return errors.Join(err, execAll(ctx, admin, "SELECT pg_advisory_unlock_all()"))
	}
	draft := template + "_draft"
	if err := execAll(ctx, admin, "DROP DATABASE IF EXISTS "+draft, "CREATE DATABASE "+draft); err != nil {
		return err
	}
	database, err := postgres.Open(ctx, draftURL, postgres.Options{})
	if err != nil {
		return err
	}
	return errors.Join(database.Close(), execAll(ctx, admin, "ALTER DATABASE "+draft+" RENAME TO "+template))
}

func administer(t testing.TB, server string, work func(context.Context, *pgx.Conn) error) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context()) // which has ended when a cleanup runs
	admin, err := pgx.Connect(ctx, server)
	check(t, err)
	check(t, errors.Join(work(ctx, admin), admin.Close(ctx)))
}

func execAll(ctx context.Context, admin *pgx.Conn, statements ...string) error {
	for _, statement := range statements {
		if _, err := admin.Exec(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

func inDatabase(t testing.TB, server, name string) string {
	parsed, err := url.Parse(server)
	check(t, err)
	parsed.Path = "/" + name
	return parsed.String()
}
