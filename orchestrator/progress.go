package orchestrator

import (
	"time"

	"github.com/millrace/millrace/runtime"
)

// StoredThrough gives the time before which a storing node has taken every
// report, of all lanes. It is the zero time if the journal cannot tell.
// While givenUp, the node's cursor moves over reports that it never takes.
func (o *Orchestrator) StoredThrough(node string) (through time.Time, givenUp bool) {
	through = time.Now()
	for _, l := range o.lanes {
		for _, s := range l.stores {
			if s.node == node {
				through = l.takenThrough(s.cursor, through)
			}
		}
	}
	// Read last, so that no cursor has moved under a switch that is not told of.
	switches := o.Control.Switches()
	return through, switches.GivenUp(node) || switches.GivenUp(runtime.ParsePayload)
}

// takenThrough gives the arrival of a cursor's next report, or limit if there is none before that.
func (l *lane) takenThrough(c *cursor, limit time.Time) time.Time {
	position := c.taken.Load()
	if _, head := l.Journal.Bounds(l.index); position >= head {
		return limit
	}
	next, err := l.Journal.Read(nil, l.index, position, position+1, 1)
	if err != nil || len(next) == 0 {
		return time.Time{}
	}
	if arrived := time.Unix(0, next[0].Trace.Arrived); arrived.Before(limit) {
		return arrived
	}
	return limit
}
