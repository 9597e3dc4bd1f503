package mongoarchive

import (
	"context"
	"iter"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/report"
)

// Scan merges the lanes, with one bucket of each in memory. It keeps no cursor
// on the server, so its caller may take any time.
func (s *Store) Scan(ctx context.Context, filter archive.Filter) iter.Seq2[report.Raw, error] {
	return func(yield func(report.Raw, error) bool) {
		if err := s.merge(ctx, newQuery(filter), yield); err != nil {
			yield(report.Raw{}, err)
		}
	}
}

func (s *Store) merge(ctx context.Context, q *query, yield func(report.Raw, error) bool) error {
	lanes, err := s.lanes(ctx, q.filter.Lanes)
	if err != nil {
		return err
	}
	var queue archive.Queue[*cursor]
	advance := func(c *cursor) error {
		found, err := c.advance(ctx)
		if found {
			queue.Push(c.head.Trace, c)
		}
		return err
	}
	for _, lane := range lanes {
		if err := advance(&cursor{store: s, query: q, lane: lane, from: q.filter.From}); err != nil {
			return err
		}
	}
	for next, ok := queue.Pop(); ok && yield(next.head, nil); next, ok = queue.Pop() {
		if err := advance(next); err != nil {
			return err
		}
	}
	return nil
}

// lanes gives each wanted lane once; with none, all that have reports.
func (s *Store) lanes(ctx context.Context, wanted []uint16) (lanes []uint16, err error) {
	if len(wanted) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(wanted))), nil
	}
	err = s.exchange(ctx, func(ctx context.Context) error {
		return s.buckets.Distinct(ctx, "lane", struct{}{}).Decode(&lanes)
	})
	return lanes, err
}

// cursor walks through one lane's buckets.
type cursor struct {
	store *Store
	query *query
	lane  uint16
	// from is the arrival at which the search for buckets goes on.
	from int64
	// found has the last arrival of each bucket that the rosters have named, and that is still to be read.
	found  []int64
	bucket bucket
	head   report.Raw
}

// advance puts the next report that matches into head.
func (c *cursor) advance(ctx context.Context) (matched bool, err error) {
	for err == nil && !matched {
		switch {
		case ctx.Err() != nil:
			err = ctx.Err()
		case len(c.bucket.reports) > 0:
			c.head, err = c.store.nextReport(ctx, &c.bucket)
			matched = err == nil && c.query.filter.Matches(&c.head)
		case len(c.found) > 0:
			// If a bucket has been removed meanwhile, a later one was read in its place.
			if c.found[0] > c.bucket.last.Arrived {
				_, err = c.read(ctx, c.found[0])
			}
			c.found = c.found[1:]
		case c.query.ended(c.from):
			return false, nil
		case len(c.query.lines) > 0:
			c.found, c.from, err = c.store.searchRosters(ctx, c.query, c.lane, c.from)
		default:
			c.from, err = c.read(ctx, c.from)
		}
	}
	return matched, err
}

// read takes the first bucket that ends at or after from, and tells where the next begins.
func (c *cursor) read(ctx context.Context, from int64) (next int64, err error) {
	document, err := c.store.nextBucket(ctx, c.query, c.lane, from)
	if document == nil {
		return math.MaxInt64, err
	}
	c.bucket, err = decodeBucket(document)
	return max(from, c.bucket.last.Arrived) + 1, err
}
