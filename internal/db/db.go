// Package db is the contract of the SQL database: it owns connections and
// transactions, while each service owns its queries. Backends are in its
// subpackages.
package db

import (
	"context"
	"errors"
	"slices"

	"gorm.io/gorm"
)

// ErrUnavailable means that the database cannot be used for now, through no fault of the call.
var ErrUnavailable = errors.New("the database is unavailable")

// DB is a migrated database. Methods may run concurrently. Changes run one at
// a time, and their AfterCommit calls come in the order of the commits.
//
// A write that fails has changed nothing, with one exception. If a server's
// answer to a commit is lost, the write waits until the server can tell what
// became of it. Only a shutdown or the end of its context gives ErrInDoubt
// instead. In the second case its AfterCommit calls may still come.
type DB interface {
	// Read gives a handle for queries, to be used at once. It sees committed data and cannot write.
	Read(ctx context.Context) *gorm.DB
	// Write runs change in one durable transaction, ahead of waiting
	// WriteBehind calls. It is for what a person is waiting on.
	Write(ctx context.Context, change Change) error
	// WriteBehind is Write for the pipeline. Changes that wait together may
	// share a transaction, but one that fails takes no other with it.
	WriteBehind(ctx context.Context, change Change) error
	// Announced gives a channel that is closed by the next commit that announces topic.
	Announced(topic string) <-chan struct{}
	Close() error
}

// Change is the body of a transaction. It may be run again after a rollback,
// so it touches memory only through Tx.AfterCommit. It must not start another write.
type Change func(tx *Tx) error

// Together makes one change of several, in their order.
func Together(changes []Change) Change {
	return func(tx *Tx) error {
		for _, change := range changes {
			if err := change(tx); err != nil {
				return err
			}
		}
		return nil
	}
}

// Tx is an open transaction.
type Tx struct {
	*gorm.DB
	Bulk
	committed []func()
	topics    []string
}

// Bulk is the way around GORM for what is written for every report or batch.
// A value is nil, a bool, an int64, a string or a []byte.
//
// To spare round trips, InsertRows and RunOnOne may take effect as late as the
// next other statement or the commit, which then fails in their place. Such
// calls must therefore not depend on one another's order, unless both are to RunOnOne.
type Bulk interface {
	// InsertRows inserts len(values)/len(columns) rows, given one after the other.
	InsertRows(table string, columns []string, values []any) error
	// Run executes a statement that is used often, with ? for each argument,
	// and returns the number of rows it changed.
	Run(statement string, args ...any) (int64, error)
	// RunOnOne is Run for a statement that must change exactly one row. If it does not, the error is otherwise.
	RunOnOne(otherwise error, statement string, args ...any) error
}

// AfterCommit has done called once the transaction is durable, before the write returns.
func (tx *Tx) AfterCommit(done func()) { tx.committed = append(tx.committed, done) }

// Announce wakes those who wait on DB.Announced, once the transaction is durable.
func (tx *Tx) Announce(topic string) {
	if !slices.Contains(tx.topics, topic) {
		tx.topics = append(tx.topics, topic)
	}
}

func (tx *Tx) afterCommit() {
	for _, done := range tx.committed {
		done()
	}
}
