// Package db is the contract of the SQL database: it owns connections and
// transactions, while each service owns its queries. Backends are in its
// subpackages.
package db

import (
	"context"

	"gorm.io/gorm"
)

// DB is a migrated database. Methods may run concurrently.
type DB interface {
	// Read gives a handle for queries. It sees committed data and cannot write.
	Read(ctx context.Context) *gorm.DB
	// Write runs change in one durable transaction, ahead of waiting
	// WriteBehind calls. It is for what a person is waiting on.
	Write(ctx context.Context, change Change) error
	// WriteBehind is Write for the pipeline. Changes that wait together may
	// share a transaction, but one that fails takes no other with it.
	WriteBehind(ctx context.Context, change Change) error
	Close() error
}

// Change is the body of a transaction. It may be run again after a rollback,
// so it touches memory only through Tx.AfterCommit. It must not start another write.
type Change func(tx *Tx) error

// Tx is an open transaction.
type Tx struct {
	*gorm.DB
	Bulk
	committed []func()
}

// Bulk is the way around GORM for tables that take a row for every report.
type Bulk interface {
	// InsertRows inserts len(values)/len(columns) rows, given one after the
	// other. A value is nil, a bool, an int64, a string or a []byte.
	InsertRows(table string, columns []string, values []any) error
	// Run executes a statement that is used often, with ? for each argument,
	// and returns the number of rows it changed.
	Run(statement string, args ...any) (int64, error)
}

// AfterCommit has done called once the transaction is durable, before the write returns.
func (tx *Tx) AfterCommit(done func()) { tx.committed = append(tx.committed, done) }

// Committed is for backends: it makes the calls that AfterCommit collected.
func (tx *Tx) Committed() {
	for _, done := range tx.committed {
		done()
	}
}
