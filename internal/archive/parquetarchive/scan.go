package parquetarchive

import (
	"context"
	"fmt"
	"iter"
	"math"

	"github.com/parquet-go/parquet-go"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/report"
)

// Scan merges the lanes a day at a time, with one file open for each. A file
// that cannot be read ends it with an error that names the file.
func (s *Store) Scan(ctx context.Context, filter archive.Filter) iter.Seq2[report.Raw, error] {
	within := period{filter.From, math.MaxInt64}
	if filter.To != 0 {
		within.last = filter.To - 1
	}
	return func(yield func(report.Raw, error) bool) {
		scan := scan{store: s, filter: filter, within: within}
		if err := scan.run(ctx, yield); err != nil {
			yield(report.Raw{}, err)
		}
	}
}

// scan is the state of one pass.
type scan struct {
	store  *Store
	filter archive.Filter
	within period
	queue  archive.Queue[*cursor]
}

func (s *scan) run(ctx context.Context, yield func(report.Raw, error) bool) error {
	defer func() {
		for c, ok := s.queue.Pop(); ok; c, ok = s.queue.Pop() {
			c.close()
		}
	}()
	days, err := s.store.days()
	if err != nil {
		return err
	}
	for _, d := range days {
		if d < dayOf(s.within.first) || d > dayOf(s.within.last) {
			continue
		}
		if err := s.startDay(ctx, d); err != nil {
			return err
		}
		for next, ok := s.queue.Pop(); ok; next, ok = s.queue.Pop() {
			if !yield(next.head, nil) {
				next.close()
				return nil
			}
			if err := s.enqueue(ctx, next); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *scan) startDay(ctx context.Context, d day) error {
	lanes, err := s.store.segments(d, s.within)
	if err != nil {
		return err
	}
	for lane, files := range lanes {
		if !s.filter.HasLane(lane) {
			continue
		}
		if err := s.enqueue(ctx, &cursor{scan: s, files: files}); err != nil {
			return err
		}
	}
	return nil
}

// enqueue moves a cursor to its next report and queues it, or else closes it.
func (s *scan) enqueue(ctx context.Context, c *cursor) error {
	if found, err := c.advance(ctx); !found {
		c.close()
		return err
	}
	s.queue.Push(c.head.Trace, c)
	return nil
}

// cursor walks through one lane's files.
type cursor struct {
	scan    *scan
	files   []segment // the first is being read
	reader  *fileReader
	batch   [batchRows]parquet.Row
	pending []parquet.Row // the unread end of batch
	head    report.Raw
}

// advance puts the next report that matches into head.
func (c *cursor) advance(ctx context.Context) (found bool, err error) {
	for !found && len(c.files) > 0 {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		file := c.files[0]
		if len(c.pending) == 0 {
			err = c.refill()
		} else {
			found, err = c.takeRow()
		}
		if err != nil {
			return false, fmt.Errorf("read the archive file %s: %w", c.scan.store.path(file), err)
		}
	}
	return found, nil
}

// refill reads more rows, or steps to the next file.
func (c *cursor) refill() (err error) {
	if file := c.files[0]; c.reader == nil {
		if c.reader, err = openFile(c.scan.store.path(file), file.checksum, c.scan.within); err != nil {
			return err
		}
	}
	count, err := c.reader.read(c.batch[:])
	if c.pending = c.batch[:count]; count == 0 {
		c.close()
		c.files = c.files[1:]
	}
	return err
}

func (c *cursor) takeRow() (matches bool, err error) {
	values := c.pending[0]
	c.pending = c.pending[1:]
	if c.head, err = decodeIdentity(values, c.files[0].lane); err != nil || !c.scan.filter.Matches(&c.head) {
		return false, err
	}
	decodeContent(&c.head, values)
	return true, nil
}

func (c *cursor) close() {
	if c.reader != nil {
		c.reader.close()
		c.reader = nil
	}
}
