package ingress

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/journal"
)

const (
	attributePatience = time.Second
	// uploadMemory is far longer than lanes that work take to store a report.
	uploadMemory = 30 * time.Second
)

// uploads remembers, for a while, the commit of each sender's last attribute
// report. It is by device, since over HTTP each request has a Sender of its own.
type uploads struct {
	mu            sync.Mutex
	recent, older map[uuid.UUID]*journal.Commit
	since         time.Time
}

func (u *uploads) note(sender uuid.UUID, commit *journal.Commit) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if time.Since(u.since) > uploadMemory {
		u.recent, u.older, u.since = map[uuid.UUID]*journal.Commit{}, u.recent, time.Now()
	}
	u.recent[sender] = commit
	delete(u.older, sender)
}

func (u *uploads) last(sender uuid.UUID) *journal.Commit {
	u.mu.Lock()
	defer u.mu.Unlock()
	if commit := u.recent[sender]; commit != nil {
		return commit
	}
	return u.older[sender]
}

// forget leaves a later commit in place.
func (u *uploads) forget(sender uuid.UUID, commit *journal.Commit) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.recent[sender] == commit {
		delete(u.recent, sender)
	}
	if u.older[sender] == commit {
		delete(u.older, sender)
	}
}

// AwaitAttributes waits, for a second at most, until the attribute reports that
// the device has sent are stored, so that it reads its own writes. For a gateway
// that includes those of the devices behind it.
func (s *Sender) AwaitAttributes(ctx context.Context) {
	in := s.entrance.Ingress
	commit := in.uploads.last(s.device)
	if commit == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, attributePatience)
	defer cancel()
	select {
	case <-commit.Done():
	case <-ctx.Done():
		return
	}
	if in.awaitStored(ctx) {
		in.uploads.forget(s.device, commit)
	}
}

// awaitStored waits until the attribute reports that are now in the journal are stored.
func (in *Ingress) awaitStored(ctx context.Context) bool {
	heads := make([]int64, in.journal.Lanes())
	for lane := range heads {
		_, heads[lane] = in.journal.Bounds(lane)
	}
	for lane, head := range heads {
		for moved := in.pacer.nextProgress(); in.AttributesStored(lane) < head; moved = in.pacer.nextProgress() {
			select {
			case <-moved:
			case <-ctx.Done():
				return false
			}
		}
	}
	return true
}
