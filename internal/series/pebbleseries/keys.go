package pebbleseries

import (
	"encoding/binary"

	"github.com/google/uuid"
)

// The first byte of each Pebble key.
const (
	// entity, group, first time → chunk. The chunks of a group never overlap in time.
	prefixChunk = 'c'
	// entity, key name → id. An entity's ids count up from 0.
	prefixName = 'n'
)

// keyID numbers a key, within an entity on disk and within a head in memory.
type keyID uint32

func (id keyID) group() uint32 { return uint32(id) / groupKeys }

func (id keyID) slot() byte { return byte(id % groupKeys) }

// groupID names one group of an entity's keys.
type groupID struct {
	entity uuid.UUID
	group  uint32
}

func entityPrefix(prefix byte, entity uuid.UUID) []byte {
	const roomForMostKeys = 32
	return append(append(make([]byte, 0, roomForMostKeys), prefix), entity[:]...)
}

func nameKey(entity uuid.UUID, name string) []byte {
	return append(entityPrefix(prefixName, entity), name...)
}

// prefix begins the key of each of the group's chunks.
func (g groupID) prefix() []byte {
	return binary.BigEndian.AppendUint32(entityPrefix(prefixChunk, g.entity), g.group)
}

// chunkKey flips the sign bit, so that keys sort as times do.
func (g groupID) chunkKey(first int64) []byte {
	return binary.BigEndian.AppendUint64(g.prefix(), uint64(first)^1<<63)
}

// keyAfter is the least key beyond the chunks that begin at or before a time.
func (g groupID) keyAfter(time int64) []byte { return append(g.chunkKey(time), 0) }
