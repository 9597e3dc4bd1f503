package postgres

import (
	"context"
	"errors"
	"fmt"

	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/db"
)

// oldestVersion has every setting and index option that we use.
const oldestVersion = 13

const factsQuery = `SELECT split_part(current_setting('server_version'), ' ', 1) AS version,
	current_setting('server_version_num')::int / 10000 AS major,
	current_setting('server_encoding') AS encoding,
	current_setting('transaction_read_only')::bool AS read_only,
	current_setting('fsync')::bool AS fsync,
	COALESCE(has_schema_privilege(current_schema(), 'CREATE'), FALSE) AS may_create`

type facts struct {
	Version, Encoding          string
	Major                      int
	ReadOnly, Fsync, MayCreate bool
}

// Check probes a database without changing it. It gives the server's version, or says what to mend.
func Check(ctx context.Context, url string) (string, error) {
	server, err := parseURL(url)
	if err != nil {
		return "", err
	}
	return server.check(ctx)
}

func (s *server) check(ctx context.Context) (string, error) {
	pool := s.openPool("")
	defer pool.Close()
	handle, err := s.openGorm(pool)
	if err != nil {
		return "", err
	}
	return s.describe(handle.WithContext(ctx))
}

// Check goes through the writer and rolls back. It thus also takes the lock again after the server has restarted.
func (d *DB) Check(ctx context.Context) (description string, err error) {
	passed := errors.New("passed")
	err = d.Write(ctx, func(tx *db.Tx) (err error) {
		if description, err = d.server.describe(tx.DB); err != nil {
			return err
		}
		return passed
	})
	if errors.Is(err, passed) {
		return description, nil
	}
	return "", d.server.translate(err)
}

func (s *server) describe(handle *gorm.DB) (string, error) {
	var found facts
	if err := handle.Raw(factsQuery).Scan(&found).Error; err != nil {
		return "", err
	}
	if err := found.problem(); err != nil {
		return "", s.named(err)
	}
	description := "PostgreSQL " + found.Version
	if !found.Fsync {
		description += " (fsync is off: a power cut can destroy the database)"
	}
	return description, nil
}

func (f facts) problem() error {
	switch {
	case f.Major < oldestVersion:
		return fmt.Errorf("version %s is too old: use %d or later", f.Version, oldestVersion)
	case f.Encoding != "UTF8":
		return fmt.Errorf("the database has the encoding %s: create one with ENCODING 'UTF8'", f.Encoding)
	case f.ReadOnly:
		return errors.New("the database is read-only: name the primary server in the URL, and turn default_transaction_read_only off")
	case !f.MayCreate:
		return errors.New("the user may not create tables: make it the database's owner, or GRANT CREATE ON SCHEMA public to it")
	}
	return nil
}
