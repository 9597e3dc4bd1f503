package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/db"
)

// session is the one connection that writes. It implements db.Session.
type session struct {
	pool       *sql.DB
	statements *statements
	forGorm    *preparing
	gorm       *gorm.DB
}

func openSession(ctx context.Context, pool *sql.DB) (*session, error) {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	forGorm := &preparing{conn, map[string]*sql.Stmt{}}
	handle, err := openGorm(forGorm)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &session{pool: pool, statements: newStatements(conn), forGorm: forGorm, gorm: handle}, nil
}

func (s *session) Begin() (*db.Tx, error) {
	if _, err := s.statements.Run("BEGIN IMMEDIATE"); err != nil {
		return nil, fmt.Errorf("begin transaction: %w", err)
	}
	return &db.Tx{DB: s.gorm, Bulk: s.statements}, nil
}

func (s *session) Commit() error {
	if _, err := s.statements.Run("COMMIT"); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	return nil
}

// Rollback's statement fails only where SQLite has rolled back by itself.
func (s *session) Rollback() { _, _ = s.statements.Run("ROLLBACK") }

func (s *session) Close() error {
	s.forGorm.forget()
	return errors.Join(s.statements.close(), s.pool.Close())
}
