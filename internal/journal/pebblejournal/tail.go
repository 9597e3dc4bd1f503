package pebblejournal

import (
	"sort"
	"sync"
)

// tailBytes covers the backlog of a lane that keeps up.
const tailBytes = 2 << 20

// recordOverhead keeps a tail of tiny records from growing long.
const recordOverhead = 256

// tail keeps a lane's newest records in memory, so that the lane's own reads never reach Pebble.
type tail struct {
	mu      sync.Mutex
	first   int64
	records []record
	bytes   int
}

func (t *tail) push(first int64, rec record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.records) == 0 {
		t.first = first
	}
	t.records = append(t.records, rec)
	t.bytes += len(rec.data) + recordOverhead
	for t.bytes > tailBytes && len(t.records) > 1 {
		t.first = t.records[0].end
		t.bytes -= len(t.records[0].data) + recordOverhead
		t.records[0] = record{}
		t.records = t.records[1:]
	}
}

// find gives the record that holds a position.
func (t *tail) find(position int64) (record, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	index := sort.Search(len(t.records), func(i int) bool { return t.records[i].end > position })
	if position < t.first || index == len(t.records) {
		return record{}, false
	}
	return t.records[index], true
}
