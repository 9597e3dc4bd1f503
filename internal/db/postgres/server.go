package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"regexp"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	gormpostgres "gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/db"
)

const connectTimeout = 3 * time.Second

// With the keepalives, the server ends the session of a machine that has vanished, and so frees its locks.
// Compiling a query takes longer than any of ours runs.
const commonSettings = `SET client_encoding = 'UTF8'; SET jit = off;
	SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 3; SET tcp_keepalives_count = 3; SET tcp_user_timeout = 20000;`

// wellFormed refuses a URL in which part of a password could be taken for a host or a database, and so be shown.
var wellFormed = regexp.MustCompile(`^postgres(ql)?://([^@/?#]*@)?[^@]*$`)

// server is where the database is.
type server struct{ config *pgx.ConnConfig }

func parseURL(url string) (*server, error) {
	// pgx's own error quotes the URL.
	config, err := pgx.ParseConfig(url)
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("the PostgreSQL URL names a file that cannot be read: %w", file)
	}
	if err != nil || !wellFormed.MatchString(url) {
		return nil, errors.New("the PostgreSQL URL is not valid: write postgres://user:password@host:5432/database?sslmode=verify-full, " +
			"with any of @ / ? # % in the password percent-encoded")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"] = "millrace"
	return &server{config}, nil
}

func (s *server) String() string {
	return "PostgreSQL at " + net.JoinHostPort(s.config.Host, strconv.Itoa(int(s.config.Port)))
}

// openPool connects on demand, and runs setup on each new connection.
func (s *server) openPool(setup string, options ...stdlib.OptionOpenDB) *sql.DB {
	config := s.config.Copy()
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		ctx, cancel := context.WithTimeout(ctx, config.ConnectTimeout+lockWait)
		defer cancel()
		return conn.Exec(ctx, commonSettings+setup).Close()
	}
	config.Tracer = deadlines{}
	return sql.OpenDB(stdlib.GetConnector(*config, options...))
}

func (s *server) openGorm(conn gorm.ConnPool) (*gorm.DB, error) {
	handle, err := gorm.Open(dialector{gormpostgres.Dialector{Config: &gormpostgres.Config{Conn: conn}}, s}, db.GormConfig())
	if err != nil {
		return nil, err
	}
	// GORM does not translate the errors of Scan and Rows.
	return handle, handle.Callback().Row().After("gorm:row").Register("translate", func(query *gorm.DB) { query.Error = s.translate(query.Error) })
}

type dialector struct {
	gormpostgres.Dialector
	server *server
}

// Translate implements gorm.ErrorTranslator.
func (d dialector) Translate(err error) error { return d.server.translate(err) }

// deadlines gives statementTimeout to a statement that has no deadline. A tracer
// is the one place that learns when the rows of a query have been read.
type deadlines struct{}

type cancelKey struct{}

func (deadlines) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	if _, has := ctx.Deadline(); has {
		return ctx
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	return context.WithValue(ctx, cancelKey{}, cancel)
}

func (deadlines) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryEndData) {
	if cancel, ok := ctx.Value(cancelKey{}).(context.CancelFunc); ok {
		cancel()
	}
}
