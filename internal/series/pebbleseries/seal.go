package pebbleseries

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/wire"
)

const (
	// gatherPoints bounds the points that a seal holds decoded, give or take a run.
	gatherPoints = 32 << 10
	// commitBytes keeps a batch well inside a memtable.
	commitBytes = 512 << 10
)

// sealer moves one head into Pebble, entity by entity in key order.
type sealer struct {
	chunkWriter
	db   *pebble.DB
	head *head
	// names reads dictionaries. An entity's is read once, before it changes.
	names *pebble.Iterator

	entity uuid.UUID
	// stored maps the head's ids to the entity's, where owner is the entity's turn.
	stored []storedID
	turn   int
	nextID keyID

	// tables is the gathered points by stored group; filled lists those in use.
	tables   []*table
	filled   []uint32
	spare    []*table
	gathered int
}

type storedID struct {
	id    keyID
	owner int
}

// seal makes the head's points durable in Pebble. Repeating it, in whole or in
// part, changes nothing, so a crash needs no more than the head's log.
func seal(db *pebble.DB, h *head) error {
	names, err := db.NewIter(&pebble.IterOptions{LowerBound: []byte{prefixName}})
	if err != nil {
		return err
	}
	s := sealer{db: db, head: h, names: names, stored: make([]storedID, len(h.names))}
	s.batch = db.NewBatch()
	if err = s.commit(); err == nil {
		err = s.sealEntities()
	}
	if err = errors.Join(err, s.closeChunks(), names.Close(), s.batch.Close()); err != nil {
		return err
	}
	return db.Flush()
}

func (s *sealer) sealEntities() error {
	groups := slices.SortedFunc(maps.Keys(s.head.runs), func(a, b groupID) int {
		return cmp.Or(bytes.Compare(a.entity[:], b.entity[:]), cmp.Compare(a.group, b.group))
	})
	for len(groups) > 0 {
		count := 1
		for count < len(groups) && groups[count].entity == groups[0].entity {
			count++
		}
		if err := s.sealEntity(groups[:count]); err != nil {
			return fmt.Errorf("entity %s: %w", s.entity, err)
		}
		groups = groups[count:]
	}
	return s.commit()
}

func (s *sealer) sealEntity(groups []groupID) error {
	if err := s.loadNames(groups[0].entity); err != nil {
		return err
	}
	for i, group := range groups {
		if err := s.gather(group); err != nil {
			return err
		}
		more := i < len(groups)-1
		if more && s.gathered < gatherPoints {
			continue
		}
		if err := s.writeGathered(); err != nil {
			return err
		}
		// The entity's next runs may belong in the chunks just written, so they must be visible.
		if more || s.batch.Len() >= commitBytes {
			if err := s.commit(); err != nil {
				return err
			}
		}
	}
	return nil
}

// loadNames begins an entity's turn. No dictionary stays in memory beyond it.
func (s *sealer) loadNames(entity uuid.UUID) error {
	s.entity, s.nextID = entity, 0
	s.turn++
	prefix := entityPrefix(prefixName, entity)
	for ok := s.names.SeekGE(prefix); ok && bytes.HasPrefix(s.names.Key(), prefix); ok = s.names.Next() {
		id, err := parseKeyID(s.names.Value())
		if err != nil {
			return err
		}
		if inHead, ok := s.head.ids[string(s.names.Key()[len(prefix):])]; ok {
			s.stored[inHead] = storedID{id, s.turn}
		}
		s.nextID = max(s.nextID, id+1)
	}
	return s.names.Error()
}

func parseKeyID(data []byte) (keyID, error) {
	in := wire.NewReader(data)
	id := keyID(in.Uvarint())
	return id, in.Err()
}

// gather decodes a run into the tables of the entity's stored groups.
func (s *sealer) gather(group groupID) error {
	var columns [groupKeys]*[]series.Point
	var err error
	scanErr := scanRun(*s.head.runs[group], math.MaxUint32, func(slot byte, point series.Point) {
		if columns[slot] == nil && err == nil {
			columns[slot], err = s.columnOf(keyID(group.group*groupKeys + uint32(slot)))
		}
		if column := columns[slot]; column != nil {
			*column = append(*column, point)
			s.gathered++
		}
	})
	return errors.Join(err, scanErr)
}

// columnOf finds where a key of the head gathers, and numbers it if the entity is new to it.
func (s *sealer) columnOf(inHead keyID) (*[]series.Point, error) {
	if int(inHead) >= len(s.stored) {
		return nil, wire.ErrDamaged
	}
	stored := &s.stored[inHead]
	if stored.owner != s.turn {
		*stored = storedID{s.nextID, s.turn}
		s.nextID++
		key := nameKey(s.entity, s.head.names[inHead])
		if err := s.batch.Set(key, binary.AppendUvarint(nil, uint64(stored.id)), nil); err != nil {
			return nil, err
		}
	}
	return &s.tableOf(stored.id.group())[stored.id.slot()], nil
}

func (s *sealer) tableOf(group uint32) *table {
	for int(group) >= len(s.tables) {
		s.tables = append(s.tables, nil)
	}
	if s.tables[group] == nil {
		if len(s.spare) == 0 {
			s.spare = append(s.spare, new(table))
		}
		last := len(s.spare) - 1
		s.tables[group], s.spare = s.spare[last], s.spare[:last]
		s.filled = append(s.filled, group)
	}
	return s.tables[group]
}

func (s *sealer) writeGathered() error {
	slices.Sort(s.filled)
	for _, group := range s.filled {
		t := s.tables[group]
		for slot, column := range t {
			t[slot] = settle(column)
		}
		if err := s.write(groupID{s.entity, group}, *t); err != nil {
			return err
		}
		t.reset()
		s.tables[group], s.spare = nil, append(s.spare, t)
	}
	s.filled, s.gathered = s.filled[:0], 0
	return nil
}

// commit applies the batch, and renews the view of chunks so that it shows them.
func (s *sealer) commit() error {
	err := errors.Join(s.closeChunks(), s.batch.Commit(pebble.NoSync))
	s.batch.Reset()
	if err == nil {
		s.chunks, err = s.db.NewIter(nil)
	}
	return err
}

func (s *sealer) closeChunks() error {
	chunks := s.chunks
	if s.chunks = nil; chunks == nil {
		return nil
	}
	return chunks.Close()
}
