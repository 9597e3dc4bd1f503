package archive

import (
	"slices"
	"sort"

	"github.com/millrace/millrace/internal/report"
)

// Queue orders a backend's cursors, one for each lane, by their next report. The zero Queue is empty.
type Queue[Cursor any] struct {
	waiting []queued[Cursor] // the lowest last
}

type queued[Cursor any] struct {
	next   report.TraceID
	cursor Cursor
}

// Push adds a cursor.
func (q *Queue[Cursor]) Push(next report.TraceID, cursor Cursor) {
	place := sort.Search(len(q.waiting), func(i int) bool { return q.waiting[i].next.Before(next) })
	q.waiting = slices.Insert(q.waiting, place, queued[Cursor]{next, cursor})
}

// Pop removes the cursor whose report comes first.
func (q *Queue[Cursor]) Pop() (cursor Cursor, ok bool) {
	last := len(q.waiting) - 1
	if last < 0 {
		return cursor, false
	}
	cursor, q.waiting = q.waiting[last].cursor, q.waiting[:last]
	return cursor, true
}
