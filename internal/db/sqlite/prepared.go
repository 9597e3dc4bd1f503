package sqlite

import (
	"context"
	"database/sql"
)

const (
	maxPrepared = 256
	// maxPreparedBytes leaves out statements of many rows, which are large and seldom alike. GORM's own cache would keep them.
	maxPreparedBytes = 1000
)

// preparing keeps GORM's statements prepared on the writer's connection:
// SQLite takes longer to prepare the insert of a device than to run it.
type preparing struct {
	*sql.Conn
	prepared map[string]*sql.Stmt
}

// statement is nil for a query that is to be run unprepared, which also reports what is wrong with it.
func (p *preparing) statement(ctx context.Context, query string) *sql.Stmt {
	if statement := p.prepared[query]; statement != nil || len(query) > maxPreparedBytes {
		return statement
	}
	if len(p.prepared) >= maxPrepared {
		p.forget()
	}
	statement, err := p.PrepareContext(ctx, query)
	if err == nil {
		p.prepared[query] = statement
	}
	return statement
}

func (p *preparing) forget() {
	for _, statement := range p.prepared {
		_ = statement.Close() // it only frees memory
	}
	clear(p.prepared)
}

func (p *preparing) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if statement := p.statement(ctx, query); statement != nil {
		return statement.ExecContext(ctx, args...)
	}
	return p.Conn.ExecContext(ctx, query, args...)
}

func (p *preparing) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if statement := p.statement(ctx, query); statement != nil {
		return statement.QueryContext(ctx, args...)
	}
	return p.Conn.QueryContext(ctx, query, args...)
}
