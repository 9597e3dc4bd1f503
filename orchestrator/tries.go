package orchestrator

import (
	"context"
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

// suspicion is what is thought of a batch.
type suspicion int

const (
	unsuspected suspicion = iota
	marked
	// deadly is a single report that must not be run.
	deadly
)

// tries follows one kind of pass in one lane.
type tries struct {
	pass  string
	begun bool
	// singlyUntil is the end of the batch that is being run a report at a time.
	singlyUntil int64
}

// span is the reports at from <= position < to, as far as they fit in bytes.
type span struct {
	from, to int64
	bytes    int
}

// withBatch reads a batch from the journal and has work run it. A batch that is not unsuspected has its turn.
func (l *lane) withBatch(ctx context.Context, t *tries, w *workspace, s span, work func([]report.Raw, suspicion) error) (err error) {
	if s.from < t.singlyUntil {
		s.to = s.from + 1
	}
	clear(w.raws)
	if w.raws, err = l.Journal.Read(w.raws[:0], l.index, s.from, s.to, s.bytes); err != nil {
		return err
	}
	if t.begun && s.from >= t.singlyUntil {
		return work(w.raws, unsuspected)
	}

	crashes := crashesUntilSingly
	if !t.begun {
		if crashes, err = l.crashesAt(ctx, t, s.from); err != nil {
			return err
		}
		if crashes >= crashesUntilSingly {
			slog.Warn("Millrace has crashed here before, and now runs one report at a time", "trace_id", w.raws[0].Trace.String(), "crashes", crashes)
			t.singlyUntil, w.raws = max(t.singlyUntil, s.from+int64(len(w.raws))), w.raws[:1]
		}
	}
	turn := l.turns.RLocker()
	if crashes >= crashesUntilSingly {
		turn = &l.turns // alone, so that a crash is not blamed on another lane
	}
	turn.Lock()
	defer turn.Unlock()
	if err := l.mark(ctx, t, s.from, crashes+1); err != nil {
		return err
	}
	t.begun = true
	// A mark that stays behind counts only if the next start finds the lane at this very place.
	defer func() { _ = l.mark(context.WithoutCancel(ctx), t, s.from, 0) }()
	if crashes >= crashesUntilDeadly {
		return work(w.raws, deadly)
	}
	return work(w.raws, marked)
}

func (l *lane) crashesAt(ctx context.Context, t *tries, position int64) (crashes int, err error) {
	err = l.DB.Read(ctx).Table("wf_try").Select("tries").
		Where("lane = ? AND pass = ? AND position = ?", l.index, t.pass, position).Scan(&crashes).Error
	if err != nil {
		return 0, fmt.Errorf("count earlier crashes: %w", err)
	}
	return crashes, nil
}

func (l *lane) mark(ctx context.Context, t *tries, position int64, tries int) error {
	return l.DB.WriteBehind(ctx, func(tx *db.Tx) error {
		return tx.Exec("INSERT INTO wf_try VALUES (?, ?, ?, ?) ON CONFLICT (lane, pass) DO UPDATE SET position = excluded.position, tries = excluded.tries",
			l.index, t.pass, position, tries).Error
	})
}
