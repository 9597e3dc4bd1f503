package pebblelatest

import (
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/latest"
)

// news carries the changes of one entity at a time to the columns and the observer.
// It is used under the store's lock, and collects nothing while neither wants it.
type news struct {
	columns  *columns
	observer latest.Observer

	entity          uuid.UUID
	watched, wanted bool
	changes         []latest.Entry
}

func (n *news) begin(entity uuid.UUID) {
	n.entity, n.watched = entity, n.observer != nil && n.observer.Watches(entity)
	n.wanted = n.watched || n.columns.inUse.Load()
}

func (n *news) add(change *latest.Entry) {
	if n.wanted {
		n.changes = append(n.changes, *change)
	}
}

func (n *news) end() {
	if len(n.changes) == 0 {
		return
	}
	if n.columns.follow(n.entity, n.changes); n.watched {
		n.observer.Changed(n.entity, n.changes)
	}
	clear(n.changes)
	n.changes = n.changes[:0]
}
