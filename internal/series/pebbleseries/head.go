package pebbleseries

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/wire"
)

const (
	// runBytes bounds what a read must scan, since a run has no index.
	runBytes = 2 << 20
	// Estimates of the memory that a run and a name cost besides their bytes.
	runOverhead  = 80
	nameOverhead = 64

	// In a run, each value follows a tag: its kind times groupKeys, plus its slot.
	// tagTime comes before eight bytes: the time of the values that follow.
	tagTime = 0xff
	// A log record is a list of entries. entryName gives the next id to a name.
	// entryRun + group comes before an entity and a piece of its run.
	entryName = 0
	entryRun  = 1
)

// head is the points written since a seal, as its log file has them too. It
// numbers key names for all entities together, so a write looks nothing up on disk.
type head struct {
	log   *headLog
	begun time.Time
	ids   map[string]keyID
	names []string
	// runs hold points in the order of writing. They only grow, so a reader
	// may keep the part it has seen.
	runs       map[groupID]*[]byte
	bytes      int
	longestRun int

	record, piece []byte
}

func newHead(log *headLog) *head {
	return &head{log: log, begun: time.Now(), ids: map[string]keyID{}, runs: map[groupID]*[]byte{}}
}

// add takes rows and returns the log record that repeats them, valid until the next call.
func (h *head) add(rows []series.Row) []byte {
	h.record = h.record[:0]
	for i := range rows {
		h.addRow(&rows[i])
	}
	return h.record
}

func (h *head) addRow(row *series.Row) {
	group := groupID{entity: row.Entity}
	var guess keyID
	for i := range row.Readings {
		reading := &row.Readings[i]
		id := h.idOf(reading.Key, guess)
		guess = id + 1
		if id.group() != group.group {
			h.endPiece(group)
			group.group = id.group()
		}
		if len(h.piece) == 0 || reading.Time != row.Readings[i-1].Time {
			h.piece = binary.LittleEndian.AppendUint64(append(h.piece, tagTime), uint64(reading.Time))
		}
		h.piece = wire.AppendValue(append(h.piece, byte(reading.Value.Kind())*groupKeys+id.slot()), reading.Value)
	}
	h.endPiece(group)
}

// idOf tries a guess first, since reports mostly repeat their keys in one order.
func (h *head) idOf(name string, guess keyID) keyID {
	if int(guess) < len(h.names) && h.names[guess] == name {
		return guess
	}
	if id, ok := h.ids[name]; ok {
		return id
	}
	h.record = wire.AppendText(append(h.record, entryName), name)
	return h.addName(strings.Clone(name))
}

func (h *head) addName(name string) keyID {
	id := keyID(len(h.names))
	h.ids[name], h.names = id, append(h.names, name)
	h.bytes += nameOverhead + len(name)
	return id
}

func (h *head) endPiece(group groupID) {
	if len(h.piece) == 0 {
		return
	}
	h.record = binary.AppendUvarint(h.record, entryRun+uint64(group.group))
	h.record = wire.AppendText(append(h.record, group.entity[:]...), h.piece)
	h.extend(group, h.piece)
	h.piece = h.piece[:0]
}

func (h *head) extend(group groupID, piece []byte) {
	run := h.runs[group]
	if run == nil {
		run = new([]byte)
		h.runs[group] = run
		h.bytes += runOverhead
	}
	before := cap(*run)
	*run = append(*run, piece...)
	h.bytes += cap(*run) - before
	h.longestRun = max(h.longestRun, len(*run))
}

// replay repeats the add that returned record.
func (h *head) replay(record []byte) error {
	in := wire.NewReader(record)
	for in.Len() > 0 {
		entry := in.Uvarint()
		if entry == entryName {
			h.addName(string(in.Text()))
			continue
		}
		group := groupID{group: uint32(entry - entryRun)}
		group.entity = in.UUID()
		h.extend(group, in.Text())
	}
	return in.Err()
}

// scanRun visits the points of a run in the order of writing. If slots has no
// bit for a point's slot, the point is skipped.
func scanRun(run []byte, slots uint32, visit func(slot byte, point series.Point)) error {
	in := wire.NewReader(run)
	var at int64
	for in.Len() > 0 {
		tag := in.Byte()
		kind, slot := model.Kind(tag/groupKeys), tag%groupKeys
		switch wanted := slots>>slot&1 != 0; {
		case tag == tagTime:
			at = int64(in.Uint64())
		case wanted:
			visit(slot, series.Point{Time: at, Value: in.Value(kind)})
		case kind == model.KindString || kind == model.KindJSON:
			in.Text()
		default:
			in.Value(kind)
		}
	}
	return in.Err()
}
