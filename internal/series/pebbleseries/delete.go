package pebbleseries

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/series"
)

// stepChunks is how many chunks a deletion visits before it lets a seal have its turn.
const stepChunks = 64

// Delete implements series.Store. Heads that hold any of the points are sealed
// first, so that only chunks change and no log can bring the points back.
func (s *Store) Delete(ctx context.Context, entity uuid.UUID, selection series.Selection) error {
	err := s.whileOpen(func() error {
		if err := s.sealSelected(ctx, entity, selection); err != nil {
			return err
		}
		erasers, err := s.erasersOf(entity, selection)
		if err != nil {
			return err
		}
		for _, e := range erasers {
			for err == nil && !e.done {
				err = errors.Join(s.changeChunks(e.step), ctx.Err())
			}
		}
		return errors.Join(err, s.db.Flush())
	})
	if err != nil {
		return fmt.Errorf("delete points of %s: %w", entity, err)
	}
	return nil
}

// Drop implements series.Store.
func (s *Store) Drop(ctx context.Context, entities ...uuid.UUID) error {
	err := s.whileOpen(func() error {
		if slices.ContainsFunc(entities, s.inHeads) {
			if err := s.sealHeads(ctx); err != nil {
				return err
			}
		}
		err := s.changeChunks(func(stored *pebble.Iterator, batch *pebble.Batch) error { return dropEntities(stored, batch, entities) })
		return errors.Join(err, s.db.Flush())
	})
	if err != nil {
		return fmt.Errorf("delete the history of %d entities: %w", len(entities), err)
	}
	return nil
}

func dropEntities(stored *pebble.Iterator, batch *pebble.Batch, entities []uuid.UUID) error {
	for _, entity := range entities {
		// Range deletions slow reads until they are compacted away, so none is made in vain.
		if names := entityPrefix(prefixName, entity); !stored.SeekGE(names) || !bytes.HasPrefix(stored.Key(), names) {
			if err := stored.Error(); err != nil {
				return err
			}
			continue
		}
		for _, kind := range []byte{prefixChunk, prefixName} {
			prefix := entityPrefix(kind, entity)
			if err := batch.DeleteRange(prefix, keyBeyond(prefix), nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// changeChunks commits what change adds to a batch, while no seal runs.
func (s *Store) changeChunks(change func(*pebble.Iterator, *pebble.Batch) error) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	stored, err := s.db.NewIter(nil)
	if err != nil {
		return err
	}
	batch := s.db.NewBatch()
	defer batch.Close()
	if err := errors.Join(change(stored, batch), stored.Close()); err != nil {
		return err
	}
	return batch.Commit(pebble.NoSync)
}

func (s *Store) sealSelected(ctx context.Context, entity uuid.UUID, selection series.Selection) error {
	bounds := selection.Bounds()
	for key := range selection {
		points, err := s.unsealedPoints(series.Query{Entity: entity, Key: key, From: bounds.From, To: bounds.To, Limit: 1})
		if err != nil {
			return err
		}
		if len(points) > 0 {
			return s.sealHeads(ctx)
		}
	}
	return nil
}

func (s *Store) inHeads(entity uuid.UUID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range s.heads() {
		for group := range keyID(len(h.names)).group() + 1 {
			if h.runs[groupID{entity, group}] != nil {
				return true
			}
		}
	}
	return false
}

// sealHeads returns once all that was written before the call is in chunks.
func (s *Store) sealHeads(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range s.heads() {
		for slices.Contains(s.heads(), h) {
			if len(s.frozen) == 0 {
				s.freeze()
			}
			if err := s.awaitSeal(ctx); err != nil || s.sealErr != nil {
				return errors.Join(err, s.sealErr)
			}
		}
	}
	return nil
}

// eraser takes selected points out of the chunks of one group, oldest first.
type eraser struct {
	group groupID
	spans [groupKeys]series.Spans
	// rest is the times still to be visited.
	rest series.Span
	done bool
	// writer serves all erasers of a deletion.
	writer *chunkWriter
}

func (s *Store) erasersOf(entity uuid.UUID, selection series.Selection) (map[uint32]*eraser, error) {
	erasers, bounds, writer := map[uint32]*eraser{}, selection.Bounds(), new(chunkWriter)
	for key, spans := range selection {
		id, found, err := lookUpKey(s.db, entity, key)
		if err != nil {
			return nil, err
		}
		if !found || bounds.From >= bounds.To {
			continue
		}
		if erasers[id.group()] == nil {
			erasers[id.group()] = &eraser{group: groupID{entity, id.group()}, rest: bounds, writer: writer}
		}
		erasers[id.group()].spans[id.slot()] = spans
	}
	return erasers, nil
}

func (e *eraser) step(chunks *pebble.Iterator, batch *pebble.Batch) error {
	e.writer.batch = batch
	chunks.SetBounds(e.group.prefix(), e.group.chunkKey(e.rest.To))
	seekCovering(chunks, e.group, e.rest.From)
	for visited := 0; chunks.Valid(); chunks.Next() {
		stored, err := parseChunk(chunks.Value())
		if err != nil {
			return err
		}
		if visited++; visited > stepChunks {
			e.rest.From = stored.first
			return nil
		}
		if err := e.erase(stored); err != nil {
			return err
		}
	}
	e.done = true
	return nil
}

// erase replaces a chunk with what is left of it.
func (e *eraser) erase(stored chunk) error {
	if !slices.ContainsFunc(e.spans[:], func(spans series.Spans) bool { return spans.Touches(stored.first, stored.last) }) {
		return nil
	}
	w, kept := e.writer, &e.writer.decoded
	kept.reset()
	if err := w.decoder.appendAll(kept, stored); err != nil {
		return err
	}
	for slot, spans := range e.spans {
		kept[slot] = slices.DeleteFunc(kept[slot], func(point series.Point) bool { return spans.Holds(point.Time) })
	}
	if uint64(kept.points()) == stored.points {
		return nil
	}
	if err := w.batch.Delete(e.group.chunkKey(stored.first), nil); err != nil || kept.points() == 0 {
		return err
	}
	w.times = kept.appendTimes(w.times[:0])
	return w.set(e.group, kept, w.times)
}

// keyBeyond is the least key after all that begin with prefix, whose first byte is not the greatest.
func keyBeyond(prefix []byte) []byte {
	beyond := bytes.Clone(prefix)
	for beyond[len(beyond)-1] == math.MaxUint8 {
		beyond = beyond[:len(beyond)-1]
	}
	beyond[len(beyond)-1]++
	return beyond
}
