package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// statements implements db.Bulk, and gorm.ConnPool so as to see every other statement too.
// It holds back what needs no answer, so the changes that share a transaction
// also share one COPY for each table and one round trip for their updates.
type statements struct {
	server *server
	conn   *sql.Conn
	pgx    *pgx.Conn

	copies  []*copyBuffer
	updates pgx.Batch
	failure error
	// numbered has each statement with $1, $2, ... in place of ?.
	numbered map[string]string
}

func newStatements(server *server, conn *sql.Conn) *statements {
	return &statements{server: server, conn: conn, numbered: map[string]string{}}
}

func (s *statements) InsertRows(table string, columns []string, values []any) error {
	at := slices.IndexFunc(s.copies, func(c *copyBuffer) bool { return c.table == table && slices.Equal(c.columns, columns) })
	if at < 0 {
		at, s.copies = len(s.copies), append(s.copies, newCopyBuffer(table, columns))
	}
	return s.copies[at].add(values)
}

func (s *statements) Run(statement string, args ...any) (int64, error) {
	if err := s.flush(); err != nil {
		return 0, err
	}
	tag, err := s.pgx.Exec(context.Background(), s.number(statement), args...)
	return tag.RowsAffected(), s.server.translate(err)
}

func (s *statements) RunOnOne(otherwise error, statement string, args ...any) error {
	s.updates.Queue(s.number(statement), args...).Exec(func(tag pgconn.CommandTag) error {
		if tag.RowsAffected() != 1 {
			return otherwise
		}
		return nil
	})
	return nil
}

func (s *statements) number(statement string) string {
	numbered, known := s.numbered[statement]
	if !known {
		parts := strings.Split(statement, "?")
		for i := 1; i < len(parts); i++ {
			parts[i] = "$" + strconv.Itoa(i) + parts[i]
		}
		numbered = strings.Join(parts, "")
		s.numbered[statement] = numbered
	}
	return numbered
}

// flush sends what has been held back. A failure lasts until the rollback.
func (s *statements) flush() error {
	if s.failure == nil && (s.updates.Len() > 0 || slices.ContainsFunc(s.copies, (*copyBuffer).hasRows)) {
		s.failure = s.send()
	}
	return s.failure
}

func (s *statements) send() error {
	ctx, cancel := context.WithTimeout(context.Background(), statementTimeout)
	defer cancel()
	if s.updates.Len() > 0 {
		if err := s.pgx.SendBatch(ctx, &s.updates).Close(); err != nil {
			return s.server.translate(err)
		}
	}
	for _, rows := range s.copies {
		if err := rows.send(ctx, s.pgx.PgConn()); err != nil {
			return fmt.Errorf("insert into %s: %w", rows.table, s.server.translate(err))
		}
	}
	s.forget()
	return nil
}

func (s *statements) forget() {
	s.updates, s.failure = pgx.Batch{}, nil
	for _, rows := range s.copies {
		rows.reset()
	}
}

func (s *statements) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	return s.conn.PrepareContext(ctx, query)
}

func (s *statements) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if err := s.flush(); err != nil {
		return nil, err
	}
	return s.conn.ExecContext(ctx, query, args...)
}

func (s *statements) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := s.flush(); err != nil {
		return nil, err
	}
	return s.conn.QueryContext(ctx, query, args...)
}

func (s *statements) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	_ = s.flush() // a Row cannot be given an error; the commit will have it
	return s.conn.QueryRowContext(ctx, query, args...)
}
