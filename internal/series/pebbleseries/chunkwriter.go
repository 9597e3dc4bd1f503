package pebbleseries

import (
	"github.com/cockroachdb/pebble/v2"
)

// None of these sizes is part of the format.
const (
	// A chunk is halved while it has more points or text than this.
	chunkPoints    = 8192
	chunkTextBytes = 64 << 10
	// A chunk under smallChunkBytes joins the points after it if they are as many
	// as its own, or its own are few. Sizes so double, and a point is rewritten
	// only a few times however rarely its device reports.
	smallChunkBytes = 2048
	fewPoints       = 64
)

// chunkWriter merges new points with the stored chunks that they fall into.
type chunkWriter struct {
	chunks *pebble.Iterator
	batch  *pebble.Batch

	encoder chunkEncoder
	decoder chunkDecoder
	times   []int64
	decoded table
	// merged alternate: a merge reads the result of the one before.
	merged [2]table
	merges int
}

// write stores a settled table, from its newest points back. It touches only
// chunks that have a new point within their span, and small ones just before.
func (w *chunkWriter) write(group groupID, fresh table) error {
	for fresh.points() > 0 {
		_, last := fresh.span()
		w.chunks.SetBounds(group.prefix(), group.keyAfter(last))
		var err error
		if fresh, err = w.writeNewest(group, &fresh); err != nil {
			return err
		}
	}
	return nil
}

// writeNewest stores the points from the start of the last chunk in bounds, and returns the rest.
func (w *chunkWriter) writeNewest(group groupID, fresh *table) (older table, err error) {
	newest := *fresh
	for ok, nearest := w.chunks.Last(), true; ok; ok, nearest = w.chunks.Prev(), false {
		stored, err := parseChunk(w.chunks.Value())
		if err != nil {
			return older, err
		}
		if nearest {
			older, newest = fresh.cut(stored.first)
		}
		first, _ := newest.span()
		small := len(w.chunks.Value()) < smallChunkBytes && stored.points <= uint64(max(fewPoints, newest.points()))
		if stored.last < first && (!small || older.points() > 0) {
			break
		}
		if err := w.absorb(&newest, stored); err != nil {
			return older, err
		}
	}
	if err := w.chunks.Error(); err != nil {
		return older, err
	}
	w.times = newest.appendTimes(w.times[:0])
	return older, w.set(group, &newest, w.times)
}

// absorb merges the chunk at the iterator under t, and deletes it.
func (w *chunkWriter) absorb(t *table, stored chunk) error {
	w.decoded.reset()
	if err := w.decoder.appendAll(&w.decoded, stored); err != nil {
		return err
	}
	w.merges++
	merged := &w.merged[w.merges%2]
	for slot := range merged {
		merged[slot] = appendMerged(merged[slot][:0], w.decoded[slot], t[slot])
	}
	*t = *merged
	return w.batch.Delete(w.chunks.Key(), nil)
}

func (w *chunkWriter) set(group groupID, t *table, times []int64) error {
	if len(times) == 1 || t.points() <= chunkPoints && t.textBytes() <= chunkTextBytes {
		return w.batch.Set(group.chunkKey(times[0]), w.encoder.encode(t, times), nil)
	}
	half := len(times) / 2
	before, from := t.cut(times[half])
	if err := w.set(group, &before, times[:half]); err != nil {
		return err
	}
	return w.set(group, &from, times[half:])
}
