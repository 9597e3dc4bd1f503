package mongoarchive

import (
	"context"
	"iter"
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
	// from is the arrival at which the next bucket is looked for.
	from   int64
	bucket bucket
	head   report.Raw
}

// advance puts the next report that matches into head.
func (c *cursor) advance(ctx context.Context) (found bool, err error) {
	for filter := &c.query.filter; ctx.Err() == nil; {
		if len(c.bucket.reports) > 0 {
			if c.head, err = c.store.nextReport(ctx, &c.bucket); err != nil || filter.Matches(&c.head) {
				return err == nil, err
			}
			continue
		}
		if filter.To != 0 && c.from >= filter.To {
			return false, nil
		}
		document, err := c.store.nextBucket(ctx, c.query, c.lane, c.from)
		if document == nil {
			return false, err
		}
		if c.bucket, err = decodeBucket(document); err != nil {
			return false, err
		}
		c.from = max(c.from, c.bucket.last.Arrived) + 1
	}
	return false, ctx.Err()
}
