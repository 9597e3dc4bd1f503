package activity

import (
	"bytes"
	"slices"
	"sync"

	"github.com/google/uuid"
)

// record is one device: what has happened to it, and what is stored of that.
type record struct {
	id     uuid.UUID
	tenant *tenant
	// created stands in for seen while the device has never been heard from.
	created, seen int64
	connections   int32
	link          link
	stored        state
}

// link is the history of a device's connections.
type link struct {
	connected, disconnected int64
	// turns counts first connections and last disconnections since the start, so it is odd while there is a connection.
	turns uint32
}

func (l link) up() bool { return l.turns%2 == 1 }

// state is what the server attributes say of a device. A time of 0 means never.
type state struct {
	link
	lastActivity, lastAlarm int64
	active                  bool
}

// fleet holds a record of every device, in so many shards that two lanes seldom meet in one.
type fleet [256]shard

type shard struct {
	mu sync.Mutex
	// records lie side by side, since all are read twice a second.
	records []record
	places  map[uuid.UUID]int32
	_       [24]byte // fills the cache line
}

// shardOf goes by the last byte, which is random.
func (f *fleet) shardOf(device uuid.UUID) *shard { return &f[device[len(device)-1]] }

// with calls visit, under a lock, if the device is known.
func (f *fleet) with(device uuid.UUID, visit func(*record)) {
	s := f.shardOf(device)
	s.mu.Lock()
	if place, known := s.places[device]; known {
		visit(&s.records[place])
	}
	s.mu.Unlock()
}

func (f *fleet) add(r record) {
	s := f.shardOf(r.id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.places == nil {
		s.places = map[uuid.UUID]int32{}
	}
	s.places[r.id] = int32(len(s.records))
	s.records = append(s.records, r)
}

func (f *fleet) remove(device uuid.UUID) {
	s := f.shardOf(device)
	s.mu.Lock()
	defer s.mu.Unlock()
	place, known := s.places[device]
	if !known {
		return
	}
	last := len(s.records) - 1
	s.records[place], s.places[s.records[last].id] = s.records[last], place
	s.records = slices.Delete(s.records, last, last+1)
	delete(s.places, device)
}

// find lists devices by id. Rows and index entries lie in about that order, so a transaction touches few pages.
func (f *fleet) find(wanted func(*record) bool) (found []uuid.UUID) {
	for i := range f {
		s := &f[i]
		s.mu.Lock()
		for j := range s.records {
			if r := &s.records[j]; wanted(r) {
				found = append(found, r.id)
			}
		}
		s.mu.Unlock()
	}
	slices.SortFunc(found, func(a, b uuid.UUID) int { return bytes.Compare(a[:], b[:]) })
	return found
}
