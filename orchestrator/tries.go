package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/report"
)

// A report can end the process in ways that recover cannot catch. So the first
// batch after a start is marked in SQL while it runs, and the marks that
// crashes leave behind are counted.
const (
	// After so many crashes at one position, its batch is run a report at a time, while the other lanes wait.
	crashesUntilSingly = 2
	// A report that crashes twice more, now alone, is set aside.
	crashesUntilDeadly = crashesUntilSingly + 2
)

// tries follows one kind of pass in one lane.
type tries struct {
	lane  int
	pass  string
	begun bool
	// singlyUntil is the end of the batch that is being run a report at a time.
	singlyUntil int64
}

// withBatch reads a batch from the journal and has work run it. Deadly marks a single report that must not be run.
func (l *lane) withBatch(ctx context.Context, t *tries, from, to int64, work func(raws []report.Raw, deadly bool) error) (err error) {
	if from < t.singlyUntil {
		to = from + 1
	}
	clear(l.raws)
	if l.raws, err = l.Journal.Read(l.raws[:0], l.index, from, to, batchBytes); err != nil {
		return err
	}
	if t.begun && from >= t.singlyUntil {
		l.turns.RLock()
		defer l.turns.RUnlock()
		return work(l.raws, false)
	}

	crashes := crashesUntilSingly
	if !t.begun {
		if crashes, err = t.crashesAt(ctx, l.DB, from); err != nil {
			return err
		}
	}
	if crashes >= crashesUntilSingly && !t.begun {
		slog.Warn("Millrace has crashed here before, and now runs one report at a time", "trace_id", l.raws[0].Trace.String(), "crashes", crashes)
		t.singlyUntil, l.raws = from+int64(len(l.raws)), l.raws[:1]
	}
	// Alone, so that a crash is not blamed on another lane.
	l.turns.Lock()
	defer l.turns.Unlock()
	if err := t.mark(ctx, l.DB, from, crashes+1); err != nil {
		return err
	}
	t.begun = true
	return errors.Join(work(l.raws, crashes >= crashesUntilDeadly), t.mark(ctx, l.DB, from, 0))
}

func (t *tries) crashesAt(ctx context.Context, database db.DB, position int64) (crashes int, err error) {
	err = database.Read(ctx).Table("wf_try").Select("tries").
		Where("lane = ? AND pass = ? AND position = ?", t.lane, t.pass, position).Scan(&crashes).Error
	if err != nil {
		return 0, fmt.Errorf("count earlier crashes: %w", err)
	}
	return crashes, nil
}

func (t *tries) mark(ctx context.Context, database db.DB, position int64, tries int) error {
	return database.WriteBehind(ctx, func(tx *db.Tx) error {
		return tx.Exec("INSERT INTO wf_try VALUES (?, ?, ?, ?) ON CONFLICT (lane, pass) DO UPDATE SET position = excluded.position, tries = excluded.tries",
			t.lane, t.pass, position, tries).Error
	})
}
