// Package postgres is the database on a PostgreSQL server: a pool of readers and one writer.
package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/db"
)

const (
	maxReaders = 8
	// A reader that has been idle for so long gives its connection back to the server.
	readerIdleTime = 5 * time.Minute
	pingTimeout    = time.Second
	readTimeout    = 30 * time.Second
	migrateTimeout = 10 * time.Minute
)

// Options says who opens the database.
type Options struct {
	// Exclusive is for the server: it refuses a database that another has open in this way.
	Exclusive bool
}

// DB implements db.DB.
type DB struct {
	*db.Writer
	server  *server
	readers *sql.DB
	reader  *gorm.DB
}

// Open connects to an existing database and migrates it. The context must last
// until the process begins to shut down: the database works on after that, but
// no longer waits out an outage to learn what became of a commit.
func Open(ctx context.Context, url string, options Options) (*DB, error) {
	server, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	if _, err := server.check(ctx); err != nil {
		return nil, err
	}
	writing := newSession(server, options.Exclusive)
	// First, so that the schema does not change under a server that is running.
	if err := writing.connect(ctx); err != nil {
		return nil, err
	}
	d := &DB{Writer: db.StartWriter(ctx, writing), server: server, readers: server.openReaders()}
	if d.reader, err = server.openGorm(d.readers); err == nil {
		err = server.migrate(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (s *server) migrate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, migrateTimeout)
	defer cancel()
	// The lock keeps two processes from migrating at once.
	pool := s.openPool(fmt.Sprintf("SELECT pg_advisory_lock(%d)", turnLock))
	defer pool.Close()
	pool.SetMaxOpenConns(1)
	err := db.Migrate(ctx, pool, goose.DialectPostgres, "postgres")
	if err == nil {
		_, err = pool.ExecContext(ctx, forgetWriters)
	}
	if err != nil {
		return s.named(err)
	}
	return nil
}

func (s *server) openReaders() *sql.DB {
	pool := s.openPool("SET default_transaction_read_only = on; SET plan_cache_mode = force_custom_plan",
		// A ping before every use finds a server that has restarted or hangs sooner than the query would.
		stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return false }),
		stdlib.OptionResetSession(ping))
	pool.SetMaxOpenConns(maxReaders)
	pool.SetMaxIdleConns(maxReaders)
	pool.SetConnMaxIdleTime(readerIdleTime)
	return pool
}

func ping(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if conn.Ping(ctx) != nil {
		return driver.ErrBadConn
	}
	return nil
}

// Read implements db.DB.
func (d *DB) Read(ctx context.Context) *gorm.DB {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	_ = cancel // nothing tells when a handle has served, so its context lasts until the deadline
	return d.reader.WithContext(ctx)
}

// Close waits for the transaction under way. Later writes fail.
func (d *DB) Close() error {
	_ = d.readers.Close() // it fails only to say goodbye to a server that has gone
	return d.Writer.Close()
}
