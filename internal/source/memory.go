package source

import (
	"context"
	"math/bits"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/payload"
)

// maxSubjects bounds the memory, at about 10 MB, when topics never repeat.
const maxSubjects = 200_000

// memory stands between a broker and the journal, and keeps out a retained
// message that has been journaled before. A live message does not say whether
// the broker retains it, so the last one of every subject is noted.
//
// It is saved to SQL every few seconds. After a crash, the journal gives the rest.
type memory struct {
	broker string
	db     db.DB
	relay  *ingress.Relay
	// notedUntil is the time up to which SQL has everything. It belongs to the goroutine that saves.
	notedUntil int64

	// mu is held from a message's check until it is journaled and noted.
	mu       sync.Mutex
	subjects map[int64]hashes
	unsaved  map[int64]struct{}
	// commit covers all that has been journaled.
	commit *journal.Commit
	// filters are those that the broker's session holds.
	filters        []string
	filtersUnsaved bool
}

// hashes are those of a subject's last payload, and of the last that was handed over as retained.
type hashes struct{ last, retained int64 }

func newMemory(broker string, database db.DB, relay *ingress.Relay) *memory {
	return &memory{broker: broker, db: database, relay: relay, subjects: map[int64]hashes{}, unsaved: map[int64]struct{}{}}
}

// subjectOf keeps apart the devices that share a topic.
func subjectOf(topic, code string) int64 {
	return int64(xxhash.Sum64String(topic) ^ bits.RotateLeft64(xxhash.Sum64String(code), 1))
}

func hashOf(text string) int64 { return int64(xxhash.Sum64String(text)) }

// submit journals a message unless it is a retained one that is known. Its
// acknowledgement waits for the commit in either case: the first copy may not be on disk yet.
func (m *memory) submit(ctx context.Context, envelope *ingress.Envelope, message string, retained bool) (*journal.Commit, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	parts := m.relay.Split(envelope, message)
	known := retained && m.knows(envelope.Topic, parts)
	if !known {
		receipt, err := m.relay.Submit(ctx)
		if err != nil {
			return nil, err
		}
		m.commit = receipt.Commit
	}
	for _, part := range parts {
		m.note(envelope.Topic, part, retained)
	}
	return m.commit, nil
}

func (m *memory) refuseOversized(ctx context.Context, envelope *ingress.Envelope, size int) (*journal.Commit, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	receipt, err := m.relay.RefuseOversized(ctx, envelope, size)
	if err == nil {
		m.commit = receipt.Commit
	}
	return receipt.Commit, err
}

// knows goes by each device's last part, which is the one that was noted.
func (m *memory) knows(topic string, parts []payload.Part) bool {
	lastOf := map[string]string{}
	for _, part := range parts {
		lastOf[part.Code] = part.Payload
	}
	for code, text := range lastOf {
		if noted, hash := m.subjects[subjectOf(topic, code)], hashOf(text); hash != noted.last && hash != noted.retained {
			return false
		}
	}
	return true
}

func (m *memory) note(topic string, part payload.Part, retained bool) {
	subject := subjectOf(topic, part.Code)
	before, known := m.subjects[subject]
	if !known && len(m.subjects) >= maxSubjects {
		m.forgetOne()
	}
	after := hashes{hashOf(part.Payload), before.retained}
	if retained {
		after.retained = after.last
	}
	if after != before {
		m.subjects[subject], m.unsaved[subject] = after, struct{}{}
	}
}

func (m *memory) forgetOne() {
	for subject := range m.subjects {
		delete(m.subjects, subject)
		// While SQL is down, this must not grow for ever either. A row that stays behind does no harm.
		if m.unsaved[subject] = struct{}{}; len(m.unsaved) > 2*maxSubjects {
			delete(m.unsaved, subject)
		}
		return
	}
}

func (m *memory) heldFilters() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.filters)
}

func (m *memory) holdFilters(filters []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.filters, m.filtersUnsaved = filters, true
}
