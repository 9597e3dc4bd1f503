package mqtt

import (
	"sync"

	"github.com/millrace/millrace/internal/journal"
)

// ack is a PUBACK or PUBREC that must wait for a commit. With no commit it waits only for its turn.
type ack struct {
	commit     *journal.Commit
	packetType byte
	id         uint16
}

func (a ack) appendTo(data []byte) []byte {
	return append(data, a.packetType<<4, 2, byte(a.id>>8), byte(a.id))
}

// acknowledger releases acknowledgements when their commit ends. One goroutine
// waits for a commit and serves all its connections, which costs much less
// than waking a goroutine for each of them.
type acknowledger struct {
	mu      sync.Mutex
	waiting map[*journal.Commit]*[]*output
}

// watch calls out.release, on another goroutine, once the commit has ended.
func (a *acknowledger) watch(commit *journal.Commit, out *output) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if outputs := a.waiting[commit]; outputs != nil {
		*outputs = append(*outputs, out)
		return
	}
	if a.waiting == nil {
		a.waiting = map[*journal.Commit]*[]*output{}
	}
	a.waiting[commit] = &[]*output{out}
	go a.releaseAfter(commit)
}

func (a *acknowledger) releaseAfter(commit *journal.Commit) {
	<-commit.Done()
	a.mu.Lock()
	outputs := *a.waiting[commit]
	delete(a.waiting, commit)
	a.mu.Unlock()
	for _, out := range outputs {
		out.release()
	}
}
