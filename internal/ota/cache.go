package ota

import (
	"container/list"
	"sync"
	"time"

	"github.com/google/uuid"
)

const (
	// blockBytes is the size of a stored chunk, so that a block costs one row.
	blockBytes = 64 << 10
	maxBlocks  = 32 << 20 / blockBytes
	// cacheLife is how long after the last block was loaded the memory is given back.
	cacheLife = time.Minute
)

type blockKey struct {
	upload uuid.UUID
	number int64
}

type block struct {
	key  blockKey
	data []byte
}

// blockCache keeps the parts of files that were read last. Files never change. The zero value is ready.
type blockCache struct {
	mu     sync.Mutex
	byKey  map[blockKey]*list.Element
	recent list.List
	expiry *time.Timer
}

// get gives nil for a block that is not held.
func (c *blockCache) get(key blockKey) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := c.byKey[key]
	if held == nil {
		return nil
	}
	c.recent.MoveToFront(held)
	return held.Value.(block).data
}

func (c *blockCache) put(key blockKey, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.expiry == nil {
		c.byKey, c.expiry = map[blockKey]*list.Element{}, time.AfterFunc(cacheLife, c.clear)
	}
	c.expiry.Reset(cacheLife)
	if c.byKey[key] == nil {
		c.byKey[key] = c.recent.PushFront(block{key, data})
	}
	if c.recent.Len() > maxBlocks {
		delete(c.byKey, c.recent.Remove(c.recent.Back()).(block).key)
	}
}

func (c *blockCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.byKey)
	c.recent.Init()
}
