package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/bits"
	"strings"
)

// maxRowsPerInsert is where a longer statement stops being faster.
const maxRowsPerInsert = 128

// statements implements db.Bulk with statements that stay prepared. It talks
// to the driver itself: database/sql's handling of arguments would cost a
// fifth of an insert.
type statements struct {
	conn     *sql.Conn
	prepared map[statementKey]driver.Stmt
	args     []driver.NamedValue
}

// statementKey is a statement's text, or a table and its number of rows.
type statementKey struct {
	text string
	rows int
}

func newStatements(conn *sql.Conn) *statements {
	return &statements{conn: conn, prepared: map[statementKey]driver.Stmt{}}
}

func (s *statements) Run(statement string, args ...any) (int64, error) {
	return s.exec(statementKey{text: statement}, func() string { return statement }, args)
}

func (s *statements) RunOnOne(otherwise error, statement string, args ...any) error {
	changed, err := s.Run(statement, args...)
	if err == nil && changed != 1 {
		return otherwise
	}
	return err
}

func (s *statements) InsertRows(table string, columns []string, values []any) error {
	target := table + " (" + strings.Join(columns, ",") + ")"
	for len(values) > 0 {
		// Powers of two keep the number of prepared statements small.
		rows := 1 << (bits.Len(uint(min(len(values)/len(columns), maxRowsPerInsert))) - 1)
		text := func() string {
			row := ",(" + strings.Repeat(",?", len(columns))[1:] + ")"
			// OR FAIL spares SQLite a statement journal; the transaction is rolled back anyway.
			return "INSERT OR FAIL INTO " + target + " VALUES " + strings.Repeat(row, rows)[1:]
		}
		if _, err := s.exec(statementKey{target, rows}, text, values[:rows*len(columns)]); err != nil {
			return fmt.Errorf("insert into %s: %w", table, err)
		}
		values = values[rows*len(columns):]
	}
	return nil
}

func (s *statements) exec(key statementKey, text func() string, values []any) (changed int64, err error) {
	s.args = s.args[:0]
	for i, value := range values {
		s.args = append(s.args, driver.NamedValue{Ordinal: i + 1, Value: value})
	}
	defer clear(s.args)
	err = s.conn.Raw(func(conn any) error {
		statement := s.prepared[key]
		if statement == nil {
			if statement, err = conn.(driver.Conn).Prepare(text()); err != nil {
				return err
			}
			s.prepared[key] = statement
		}
		result, err := statement.(driver.StmtExecContext).ExecContext(context.Background(), s.args)
		if err != nil {
			return err
		}
		changed, err = result.RowsAffected()
		return err
	})
	return changed, err
}

func (s *statements) close() error {
	var errs []error
	for _, statement := range s.prepared {
		errs = append(errs, statement.Close())
	}
	return errors.Join(append(errs, s.conn.Close())...)
}
