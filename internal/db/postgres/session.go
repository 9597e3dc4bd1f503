package postgres

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/db"
)

// The keys of advisory locks, which hold within one database.
const (
	// serverLock is held by the session of the one Millrace that serves.
	serverLock = 0x6d696c6c_00000001
	// turnLock is held by each transaction, so that those of several processes also run one at a time.
	turnLock = 0x6d696c6c_00000002
)

const (
	// lockWait is time for the server to notice that the process which held the lock has ended.
	lockWait         = 2 * time.Second
	beginTimeout     = 4 * time.Second
	statementTimeout = 10 * time.Second
)

const (
	// A connection that we have given up may live on in the server, with its locks and an open transaction.
	// The plans of statements stay prepared while their tables grow from nothing, so they must not scan.
	writerSetup = `SET application_name = '%s'; SET synchronous_commit = on; SET enable_seqscan = off;
		SET idle_in_transaction_session_timeout = '1min';
		SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '%[1]s'
			AND backend_start < (SELECT backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid());`
	exclusiveSetup = "SET LOCAL lock_timeout = %d; SELECT pg_advisory_lock(%d)"

	begin         = "BEGIN ISOLATION LEVEL READ COMMITTED"
	takeTurn      = "SELECT pg_advisory_xact_lock($1)"
	countCommit   = "INSERT INTO last_commit VALUES ($1, $2) ON CONFLICT (writer) DO UPDATE SET number = excluded.number"
	findCommit    = "SELECT EXISTS (SELECT 1 FROM last_commit WHERE writer = $1 AND number = $2)"
	forgetWriters = `DELETE FROM last_commit WHERE opened_at < now() - interval '30 days'
		AND NOT EXISTS (SELECT 1 FROM pg_stat_activity WHERE application_name = writer)`
)

var errInUse = errors.New("another Millrace is using this database: stop it, or give this one a database of its own")

// session is the one connection that writes. It implements db.Session.
type session struct {
	server *server
	pool   *sql.DB
	// name tells this process's writer from all others, and number counts its transactions.
	name   string
	number int64
	// Both are nil while there is no connection.
	statements *statements
	gorm       *gorm.DB
}

func newSession(server *server, exclusive bool) *session {
	name := "millrace writer " + rand.Text()
	setup := fmt.Sprintf(writerSetup, name)
	if exclusive {
		setup += fmt.Sprintf(exclusiveSetup, lockWait.Milliseconds(), serverLock)
	}
	pool := server.openPool(setup)
	pool.SetMaxIdleConns(0)
	return &session{server: server, pool: pool, name: name}
}

func (s *session) connect(ctx context.Context) error {
	conn, err := s.pool.Conn(ctx)
	if codeOf(err) == codeLockTimeout {
		return outage{s.server.named(errInUse)}
	}
	if err != nil {
		return s.server.unavailable(err)
	}
	s.statements = newStatements(s.server, conn)
	// Only the writer's goroutine uses either view of the connection, so the driver's may be kept.
	err = conn.Raw(func(raw any) error {
		s.statements.pgx = raw.(*stdlib.Conn).Conn()
		return nil
	})
	if err == nil {
		s.gorm, err = s.server.openGorm(s.statements)
	}
	if err != nil {
		s.disconnect()
	}
	return err
}

func (s *session) disconnect() {
	if s.statements != nil {
		_ = s.statements.conn.Close() // it may be broken
	}
	s.statements, s.gorm = nil, nil
}

// send runs a batch outside a transaction. It connects first if it must, also
// when the connection turns out to have broken since its last use.
func (s *session) send(fill func(*pgx.Batch)) error {
	for fresh := false; ; {
		if s.statements == nil {
			if err := s.connect(context.Background()); err != nil {
				return err
			}
			fresh = true
		}
		var batch pgx.Batch
		fill(&batch)
		ctx, cancel := context.WithTimeout(context.Background(), beginTimeout)
		err := s.statements.pgx.SendBatch(ctx, &batch).Close()
		cancel()
		if err == nil {
			return nil
		}
		if s.disconnect(); fresh {
			return s.server.unavailable(err)
		}
	}
}

func (s *session) Begin() (*db.Tx, error) {
	s.number++
	err := s.send(func(batch *pgx.Batch) {
		batch.Queue(begin)
		batch.Queue(takeTurn, turnLock)
		batch.Queue(countCommit, s.name, s.number)
	})
	if err != nil {
		return nil, err
	}
	return &db.Tx{DB: s.gorm, Bulk: s.statements}, nil
}

func (s *session) Commit() error {
	if err := s.statements.flush(); err != nil {
		return err
	}
	tag, err := s.statements.pgx.Exec(context.Background(), "COMMIT")
	switch {
	case err != nil && s.statements.pgx.IsClosed():
		return &db.DoubtError{Cause: s.server.unavailable(err), Committed: s.committed}
	case err == nil && tag.String() != "COMMIT":
		return errors.New("the transaction was rolled back, because one of its statements had failed")
	}
	return s.server.translate(err)
}

// committed waits for the last transaction to end, and looks for its mark. pg_xact_status
// would not do: after a crash, the server may give the id of a lost transaction to another.
func (s *session) committed() (found bool, err error) {
	err = s.send(func(batch *pgx.Batch) {
		batch.Queue(begin)
		batch.Queue(takeTurn, turnLock)
		batch.Queue(findCommit, s.name, s.number).QueryRow(func(row pgx.Row) error { return row.Scan(&found) })
		batch.Queue("COMMIT")
	})
	return found, err
}

func (s *session) Rollback() {
	s.statements.forget()
	if _, err := s.statements.pgx.Exec(context.Background(), "ROLLBACK"); err != nil {
		s.disconnect()
	}
}

func (s *session) Close() error {
	s.disconnect()
	return s.pool.Close()
}
