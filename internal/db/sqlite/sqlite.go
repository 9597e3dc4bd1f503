// Package sqlite is the embedded database: one file, a pool of readers and one writer.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"time"

	gormsqlite "github.com/libtnb/sqlite"
	"github.com/pressly/goose/v3"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/db"
)

const maxReaders = 8

var (
	// The busy timeout is for an operator's sqlite3 holding the write lock.
	commonPragmas = []string{"busy_timeout(5000)", "foreign_keys(1)"}
	readerPragmas = []string{"query_only(1)"}
	writerPragmas = []string{
		"journal_mode(WAL)", "synchronous(FULL)", "temp_store(MEMORY)",
		"wal_autocheckpoint(4000)", "journal_size_limit(67108864)",
	}
)

// DB implements db.DB.
type DB struct {
	*db.Writer
	readers *sql.DB
	reader  *gorm.DB
}

// Open creates or opens the database file and migrates it.
func Open(ctx context.Context, path string) (*DB, error) {
	opened, err := open(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return opened, nil
}

func open(ctx context.Context, path string) (*DB, error) {
	pool, err := openPool(path, writerPragmas)
	if err != nil {
		return nil, err
	}
	if err := db.Migrate(ctx, pool, goose.DialectSQLite3, "sqlite"); err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	writing, err := openSession(ctx, pool)
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	d := &DB{Writer: db.StartWriter(ctx, writing)}
	if d.readers, err = openPool(path, readerPragmas); err != nil {
		return nil, errors.Join(err, d.Writer.Close())
	}
	d.readers.SetMaxOpenConns(maxReaders)
	// Under load a reader keeps its prepared statements; at rest it gives back its cache.
	d.readers.SetMaxIdleConns(maxReaders)
	d.readers.SetConnMaxIdleTime(time.Minute)
	if d.reader, err = openGorm(d.readers); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func openPool(path string, pragmas []string) (*sql.DB, error) {
	options := url.Values{"_pragma": append(commonPragmas[:len(commonPragmas):len(commonPragmas)], pragmas...)}
	return sql.Open(gormsqlite.DriverName, "file:"+(&url.URL{Path: path}).EscapedPath()+"?"+options.Encode())
}

func openGorm(conn gorm.ConnPool) (*gorm.DB, error) {
	return gorm.Open(gormsqlite.New(gormsqlite.Config{Conn: conn}), db.GormConfig())
}

// Read implements db.DB.
func (d *DB) Read(ctx context.Context) *gorm.DB { return d.reader.WithContext(ctx) }

// Close waits for the transaction under way. Later writes fail.
func (d *DB) Close() error { return errors.Join(d.readers.Close(), d.Writer.Close()) }
