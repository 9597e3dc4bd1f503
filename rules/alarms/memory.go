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

// memoryFormat begins each row of rule_state. Then come devices: an id, a
// count, and for each key its name, time, arrival and value.
const memoryFormat = 1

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

	seq                   int64
	logBytes, foldedBytes int
	row                   []byte
}

type deviceMemory struct {
	id    uuid.UUID
	keys  []string
	known []model.Newest
	// rules is the set whose slots keys and known follow; nil after loading.
	rules   *ruleSet
	changed bool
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
	return m, nil
}

func (m *memory) replay(row []byte) error {
	in := wire.NewReader(row)
	if format := in.Byte(); format != memoryFormat {
		return fmt.Errorf("it has format %d and this release knows only %d", format, memoryFormat)
	}
	for in.Len() > 0 {
		device := m.of(in.UUID())
		device.keys, device.known = device.keys[:0], device.known[:0]
		for count := in.Uvarint(); count > 0 && in.Err() == nil; count-- {
			device.keys = append(device.keys, string(in.Text()))
			device.known = append(device.known, model.Newest{Time: in.Varint(), Arrived: in.Varint(), Value: in.Value(model.Kind(in.Byte()))})
		}
	}
	return in.Err()
}

func (m *memory) of(id uuid.UUID) *deviceMemory {
	device := m.devices[id]
	if device == nil {
		device = &deviceMemory{id: id}
		m.devices[id] = device
	}
	return device
}

// follow lays the device's readings out for another rule set.
func (d *deviceMemory) follow(rules *ruleSet) {
	known := make([]model.Newest, len(rules.keys))
	for slot, key := range rules.keys {
		if old := slices.Index(d.keys, key); old >= 0 {
			known[slot] = d.known[old]
		}
	}
	d.rules, d.keys, d.known = rules, rules.keys, known
}

// learn takes a reading, unless it is late or an exact repeat.
func (m *memory) learn(device *deviceMemory, slot int, reading model.Newest) bool {
	held := &device.known[slot]
	repeat := reading.Time == held.Time && reading.Value == held.Value
	if held.Value.Kind() != model.KindNone && (repeat || !reading.Supersedes(*held)) {
		return false
	}
	reading.Value = reading.Value.Clone()
	if *held = reading; !device.changed {
		device.changed, m.changed = true, append(m.changed, device)
	}
	return true
}

// save gives the change that stores what has been learnt since the last one,
// or nil. If that change is not committed, the memory must be loaded again.
func (m *memory) save(exists func(uuid.UUID) bool) db.Change {
	if len(m.changed) == 0 {
		return nil
	}
	fold := m.logBytes > foldFactor*m.foldedBytes+foldSlack
	m.row = append(m.row[:0], memoryFormat)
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
	return row
}
