package alarms

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/wire"
)

// A row of rule_state begins with its format and the lane's clock. Then come
// devices: an id, the readings, the tracks and the last report.
const (
	// readingsFormat has no clock, and nothing of a device but its id and readings.
	readingsFormat = 1
	memoryFormat   = 2
)

const (
	// The log is folded into one row once it is this many times the size of the last such row, plus the slack.
	foldFactor = 4
	foldSlack  = 1 << 20
	// rowWeight makes many small rows count too.
	rowWeight = 256
)

// memory is what the rules of one lane remember of each device. It is saved
// in the lane's transaction as a log, a row for each batch, because an update
// for each device would cost more than the rest of the batch.
type memory struct {
	lane    int64
	devices map[uuid.UUID]*deviceMemory
	changed []*deviceMemory
	clock   clock
	waiting wakeQueue

	savedWatch            int64
	seq                   int64
	logBytes, foldedBytes int
	row                   []byte
}

type deviceMemory struct {
	id     uuid.UUID
	keys   []string
	known  []model.Newest
	tracks []track
	// last is for rules that can change an alarm without a report.
	last lastReport
	// rules is the set whose slots keys, known and tracks follow; nil after loading.
	rules   *ruleSet
	changed bool
	// waits tells that the device is in the wakeQueue, at place.
	waits  bool
	wakeAt int64
	place  int
}

type lastReport struct {
	arrived int64
	sender  uuid.UUID
}

func newMemory(lane int) *memory {
	return &memory{lane: int64(lane), devices: map[uuid.UUID]*deviceMemory{}}
}

func loadMemory(ctx context.Context, database db.DB, lane int) (*memory, error) {
	var rows []struct {
		Seq     int64
		Changes []byte
	}
	if err := database.Read(ctx).Table("rule_state").Where("lane = ?", lane).Order("seq").Find(&rows).Error; err != nil {
		return nil, fmt.Errorf("load the rule state of lane %d: %w", lane, err)
	}
	m := newMemory(lane)
	for _, row := range rows {
		if err := m.replay(row.Changes); err != nil {
			return nil, fmt.Errorf("rule_state, lane %d, seq %d: %w", lane, row.Seq, err)
		}
		m.seq, m.logBytes = row.Seq, m.logBytes+len(row.Changes)+rowWeight
	}
	m.savedWatch = m.clock.watch
	for _, device := range m.devices {
		if slices.ContainsFunc(device.tracks, func(t track) bool { return t.running }) {
			m.waiting.wakeBy(device, m.clock.watch)
		}
	}
	return m, nil
}

func (m *memory) replay(row []byte) error {
	in := wire.NewReader(row)
	format := in.Byte()
	switch format {
	case readingsFormat:
	case memoryFormat:
		m.clock = clock{watch: in.Varint(), through: in.Varint()}
	default:
		return fmt.Errorf("it has format %d and this release knows none above %d", format, memoryFormat)
	}
	for in.Len() > 0 {
		device := m.of(in.UUID())
		if device.readReadings(&in); format == memoryFormat {
			device.readTracks(&in)
		}
	}
	return in.Err()
}

func (d *deviceMemory) readReadings(in *wire.Reader) {
	d.keys, d.known = d.keys[:0], d.known[:0]
	for count := in.Uvarint(); count > 0 && in.Err() == nil; count-- {
		d.keys = append(d.keys, string(in.Text()))
		d.known = append(d.known, model.Newest{Time: in.Varint(), Arrived: in.Varint(), Value: in.Value(model.Kind(in.Byte()))})
	}
}

func (d *deviceMemory) readTracks(in *wire.Reader) {
	d.tracks = d.tracks[:0]
	for count := in.Uvarint(); count > 0 && in.Err() == nil; count-- {
		d.tracks = append(d.tracks, track{
			id: in.Uvarint(), matches: in.Varint(), held: in.Varint(), sampled: in.Varint(), since: in.Varint(),
			running: in.Byte() != 0, reached: in.Byte() != 0,
		})
	}
	if d.last = (lastReport{arrived: in.Varint()}); d.last.arrived != 0 {
		d.last.sender = in.UUID()
	}
}

func (m *memory) of(id uuid.UUID) *deviceMemory {
	device := m.devices[id]
	if device == nil {
		device = &deviceMemory{id: id}
		m.devices[id] = device
	}
	return device
}

// follow lays the device's readings and tracks out for another rule set.
func (d *deviceMemory) follow(rules *ruleSet) {
	known := make([]model.Newest, len(rules.keys.list))
	for slot, key := range rules.keys.list {
		if old := slices.Index(d.keys, key); old >= 0 {
			known[slot] = d.known[old]
		}
	}
	tracks := make([]track, len(rules.tracks))
	for slot, id := range rules.tracks {
		tracks[slot].id = id
		if old := slices.IndexFunc(d.tracks, func(t track) bool { return t.id == id }); old >= 0 {
			tracks[slot] = d.tracks[old]
		}
	}
	d.rules, d.keys, d.known, d.tracks = rules, rules.keys.list, known, tracks
}

// learn takes a reading, unless it is late or an exact repeat.
func (m *memory) learn(device *deviceMemory, slot int, reading model.Newest) bool {
	held := &device.known[slot]
	repeat := reading.Time == held.Time && reading.Value == held.Value
	if held.Value.Kind() != model.KindNone && (repeat || !reading.Supersedes(*held)) {
		return false
	}
	reading.Value = reading.Value.Clone()
	*held = reading
	m.touch(device)
	return true
}

// touch has the device saved.
func (m *memory) touch(device *deviceMemory) {
	if !device.changed {
		device.changed, m.changed = true, append(m.changed, device)
	}
}

// save gives the change that stores what has been learnt since the last one,
// or nil. If that change is not committed, the memory must be loaded again.
func (m *memory) save(exists func(uuid.UUID) bool) db.Change {
	if len(m.changed) == 0 && (len(m.waiting) == 0 || m.clock.watch < m.savedWatch+saveClockEvery) {
		return nil
	}
	fold := m.logBytes > foldFactor*m.foldedBytes+foldSlack
	m.row = binary.AppendVarint(binary.AppendVarint(append(m.row[:0], memoryFormat), m.clock.watch), m.clock.through)
	m.savedWatch = m.clock.watch
	for _, device := range m.changed {
		if device.changed = false; !fold {
			m.row = device.appendTo(m.row)
		}
	}
	m.changed = m.changed[:0]
	if fold {
		for id, device := range m.devices {
			if exists(id) {
				m.row = device.appendTo(m.row)
			} else {
				delete(m.devices, id)
			}
		}
		m.logBytes, m.foldedBytes = 0, len(m.row)
	}
	m.seq, m.logBytes = m.seq+1, m.logBytes+len(m.row)+rowWeight
	return func(tx *db.Tx) error {
		if fold {
			if _, err := tx.Run("DELETE FROM rule_state WHERE lane = ?", m.lane); err != nil {
				return err
			}
		}
		return tx.InsertRows("rule_state", []string{"lane", "seq", "changes"}, []any{m.lane, m.seq, m.row})
	}
}

func (d *deviceMemory) appendTo(row []byte) []byte {
	row = binary.AppendUvarint(append(row, d.id[:]...), uint64(len(d.keys)))
	for slot, key := range d.keys {
		known := &d.known[slot]
		row = binary.AppendVarint(binary.AppendVarint(wire.AppendText(row, key), known.Time), known.Arrived)
		row = wire.AppendValue(append(row, byte(known.Value.Kind())), known.Value)
	}
	row = binary.AppendUvarint(row, uint64(len(d.tracks)))
	for _, t := range d.tracks {
		row = binary.AppendUvarint(row, t.id)
		for _, number := range [...]int64{t.matches, t.held, t.sampled, t.since} {
			row = binary.AppendVarint(row, number)
		}
		row = append(row, byte(model.Bool(t.running).Int()), byte(model.Bool(t.reached).Int()))
	}
	if row = binary.AppendVarint(row, d.last.arrived); d.last.arrived != 0 {
		row = append(row, d.last.sender[:]...)
	}
	return row
}
