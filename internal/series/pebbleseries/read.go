package pebbleseries

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/series"
)

// Read implements series.Store.
func (s *Store) Read(ctx context.Context, query series.Query) ([]series.Point, error) {
	var found []series.Point
	err := s.scan(ctx, query, func(points []series.Point) bool {
		if query.NewestFirst {
			slices.Reverse(points)
		}
		if query.Limit > 0 {
			points = points[:min(len(points), query.Limit-len(found))]
		}
		found = append(found, points...)
		return query.Limit <= 0 || len(found) < query.Limit
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

// Summarize implements series.Store.
func (s *Store) Summarize(ctx context.Context, entity uuid.UUID, key string, bounds []int64) ([]series.Summary, error) {
	if len(bounds) < 2 {
		return nil, nil
	}
	buckets := series.NewBuckets(bounds)
	query := series.Query{Entity: entity, Key: key, From: bounds[0], To: bounds[len(bounds)-1]}
	err := s.scan(ctx, query, func(points []series.Point) bool {
		for _, point := range points {
			buckets.Add(point)
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	return buckets.Summaries(), nil
}

// scan yields the points of a range in stretches, until yield returns false. The
// stretches come in the query's order; each is oldest first, and yield's to change.
func (s *Store) scan(ctx context.Context, query series.Query, yield func([]series.Point) bool) error {
	if query.From >= query.To {
		return nil
	}
	err := s.whileOpen(func() (err error) {
		// Heads come first: a point that leaves them meanwhile is on disk by then.
		scan := scanner{query: query, yield: yield}
		if scan.unsealed, err = s.unsealedPoints(query); err != nil {
			return err
		}
		if err := scan.chunks(ctx, s.db); err != nil {
			return err
		}
		if !scan.done {
			yield(scan.unsealed)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("read key %q of %s: %w", query.Key, query.Entity, err)
	}
	return nil
}

type keyRun struct {
	run  []byte
	slot byte
}

func (s *Store) unsealedRuns(query series.Query) (runs []keyRun) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range s.heads() {
		id, named := h.ids[query.Key]
		if run := h.runs[groupID{query.Entity, id.group()}]; named && run != nil {
			runs = append(runs, keyRun{*run, id.slot()})
		}
	}
	return runs
}

func (s *Store) unsealedPoints(query series.Query) ([]series.Point, error) {
	var points []series.Point
	for _, r := range s.unsealedRuns(query) {
		err := scanRun(r.run, 1<<r.slot, func(_ byte, point series.Point) {
			if point.Time < query.From || point.Time >= query.To {
				return
			}
			if len(points) == cap(points) {
				points = cutToLimit(points, query)
				points = slices.Grow(points, len(points)+64)
			}
			points = append(points, point)
		})
		if err != nil {
			return nil, err
		}
	}
	return settle(points), nil
}

// cutToLimit drops, in place, the points that the query's limit rules out already.
func cutToLimit(points []series.Point, query series.Query) []series.Point {
	if query.Limit <= 0 || len(points) <= query.Limit {
		return points
	}
	points = settle(points)
	excess := max(0, len(points)-query.Limit)
	if query.NewestFirst {
		return append(points[:0], points[excess:]...)
	}
	return points[:len(points)-excess]
}

// scanner lays a key's unsealed points over its chunks.
type scanner struct {
	query series.Query
	yield func([]series.Point) bool
	done  bool
	// unsealed is what has not been yielded yet.
	unsealed []series.Point

	decoder         chunkDecoder
	decoded, merged []series.Point
}

func (s *scanner) chunks(ctx context.Context, db *pebble.DB) (err error) {
	id, found, err := lookUpKey(db, s.query.Entity, s.query.Key)
	if !found {
		return err
	}
	group := groupID{s.query.Entity, id.group()}
	chunks, err := db.NewIter(&pebble.IterOptions{LowerBound: group.prefix(), UpperBound: group.chunkKey(s.query.To)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, chunks.Close()) }()
	advance := chunks.Next
	if s.query.NewestFirst {
		advance = chunks.Prev
		chunks.Last()
	} else {
		seekCovering(chunks, group, s.query.From)
	}
	for ok := chunks.Valid(); ok; ok = advance() {
		stored, err := parseChunk(chunks.Value())
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if err := s.visit(stored, id.slot()); err != nil || s.done {
			return err
		}
		if s.query.NewestFirst && stored.first <= s.query.From {
			break
		}
	}
	return nil
}

// seekCovering goes to the first of a group's chunks that can hold a time or a later one.
func seekCovering(chunks *pebble.Iterator, group groupID, time int64) {
	if !chunks.SeekLT(group.keyAfter(time)) && chunks.Error() == nil {
		chunks.First()
	}
}

// visit yields a chunk's points, with the unsealed ones that the scan passes on the way.
func (s *scanner) visit(stored chunk, slot byte) (err error) {
	if s.decoded, err = s.decoder.appendSlot(s.decoded[:0], stored, slot); err != nil {
		return err
	}
	points := s.decoded[countBefore(s.decoded, s.query.From):countBefore(s.decoded, s.query.To)]
	if len(points) == 0 {
		return nil
	}
	var passed []series.Point
	if s.query.NewestFirst {
		split := countBefore(s.unsealed, points[0].Time)
		s.unsealed, passed = s.unsealed[:split], s.unsealed[split:]
	} else {
		split := countBefore(s.unsealed, points[len(points)-1].Time+1)
		passed, s.unsealed = s.unsealed[:split], s.unsealed[split:]
	}
	if len(passed) > 0 {
		s.merged = appendMerged(s.merged[:0], points, passed)
		points = s.merged
	}
	s.done = !s.yield(points)
	return nil
}

func lookUpKey(db *pebble.DB, entity uuid.UUID, name string) (id keyID, found bool, err error) {
	value, closer, err := db.Get(nameKey(entity, name))
	if errors.Is(err, pebble.ErrNotFound) {
		return 0, false, nil
	}
	if err != nil {
		return 0, false, err
	}
	defer closer.Close()
	id, err = parseKeyID(value)
	return id, err == nil, err
}
