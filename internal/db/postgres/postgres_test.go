package postgres_test

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/db/postgres"
	"github.com/millrace/millrace/internal/servertest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), servertest.Password) {
		t.Errorf("error %v; want one with %q and without the password", err, want)
	}
}

// serve opens a database as the server does, until the test ends.
func serve(t *testing.T, url string) (*postgres.DB, error) {
	database, err := postgres.Open(t.Context(), url, postgres.Options{Exclusive: true})
	if err == nil {
		t.Cleanup(func() { check(t, database.Close()) })
	}
	return database, err
}

func exec(t *testing.T, database db.DB, statement string) {
	t.Helper()
	check(t, database.Write(t.Context(), func(tx *db.Tx) error { return tx.Exec(statement).Error }))
}

func TestOnAServer(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t, servertest.Postgres)
	url := server.URL(server.Address)

	t.Run("Contract", func(t *testing.T) {
		dbtest.Run(t, func(t *testing.T) dbtest.Place { return dbtest.OnPostgres(t, url) })
	})
	t.Run("SecondServerIsRefused", func(t *testing.T) {
		place := dbtest.OnPostgres(t, url)
		first, err := serve(t, string(place))
		check(t, err)
		_, err = serve(t, string(place))
		expectError(t, err, "another Millrace is using this database")
		exec(t, place.Open(t), "DELETE FROM installation")
		check(t, first.Close())
		_, err = serve(t, string(place))
		check(t, err)
	})
	t.Run("CommitsAreDurableWhateverTheDefault", func(t *testing.T) {
		var setting string
		database := (dbtest.OnPostgres(t, url) + "?synchronous_commit=off").Open(t)
		check(t, database.Write(t.Context(), func(tx *db.Tx) error { return tx.Raw("SHOW synchronous_commit").Scan(&setting).Error }))
		if setting != "on" {
			t.Errorf("synchronous_commit is %s", setting)
		}
	})
	t.Run("CheckSaysWhatToMend", func(t *testing.T) {
		if description, err := postgres.Check(t.Context(), url); err != nil || !strings.HasPrefix(description, "PostgreSQL 1") {
			t.Errorf("Check() = %q, %v", description, err)
		}
		exec(t, dbtest.OnPostgres(t, url).Open(t), "CREATE ROLE guest LOGIN")
		for url, want := range map[string]string{
			url + "_missing": "CREATE DATABASE",
			url + "?default_transaction_read_only=on":     "read-only",
			url + "?sslmode=require":                      "TLS",
			strings.Replace(url, "millrace", "guest", 1):  "may not create tables",
			strings.Replace(url, "millrace", "nobody", 1): "check the user",
		} {
			_, err := postgres.Check(t.Context(), url)
			expectError(t, err, want)
			expectError(t, err, "PostgreSQL at "+server.Address)
		}
	})
}

func TestTLSAndPassword(t *testing.T) {
	t.Parallel()
	server := servertest.StartSecure(t, servertest.Postgres)
	url := "postgres://millrace:" + servertest.Password + "@" + server.Address + "/postgres?sslmode=verify-full"
	trusting := url + "&sslrootcert=" + server.CAFile
	database := dbtest.Place(trusting).Open(t)
	var encrypted bool
	check(t, database.Read(t.Context()).Raw("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()").Scan(&encrypted).Error)
	if !encrypted {
		t.Error("the connection has no TLS")
	}
	_, err := serve(t, url)
	expectError(t, err, "sslrootcert")
	_, err = serve(t, strings.Replace(trusting, servertest.Password, servertest.Password+"2", 1))
	expectError(t, err, "check the user and the password")
	server.Kill()
	_, err = serve(t, trusting)
	expectError(t, err, "connection refused")
}

func TestMalformedURLKeepsItsPassword(t *testing.T) {
	for _, url := range []string{
		"postgres://millrace:SECRET@127.0.0.1:port/db",
		"postgres://millrace:%zzSECRET@127.0.0.1/db",
		"postgres://millrace:a@SECRET@127.0.0.1/db",
		"postgres://millrace:1/SECRET@127.0.0.1/db",
		"postgres://127.0.0.1/db?password=SECRET&sslmode=perhaps",
		"postgres://millrace:SECRET@127.0.0.1/db?sslmode=verify-full&sslrootcert=/missing.pem",
		"mysql://millrace:SECRET@127.0.0.1/db",
		"millrace:SECRET@127.0.0.1",
	} {
		_, err := postgres.Check(t.Context(), strings.Replace(url, "SECRET", servertest.Password, 1))
		expectError(t, err, "the PostgreSQL URL")
	}
}
