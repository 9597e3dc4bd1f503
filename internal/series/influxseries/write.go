package influxseries

import (
	"context"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

// requestBytes is where a request takes no further readings.
const requestBytes = 1 << 20

var encoders = sync.Pool{New: func() any {
	return &encoder{mappings: map[*model.Profile]*mapping{}, seen: map[string]struct{}{}}
}}

// Write implements series.Store.
func (s *Store) Write(ctx context.Context, rows []series.Row) error {
	e := encoders.Get().(*encoder)
	defer func() {
		clear(e.mappings)
		clear(e.seen)
		encoders.Put(e)
	}()
	err := s.call(ctx, writeTimeout, func(ctx context.Context) error {
		if err := s.frontier.load(ctx, s.server); err != nil {
			return err
		}
		e.body, e.lines, e.refusals, e.frontier, e.now = e.body[:0], e.lines[:0], nil, s.frontier, time.Now().UnixNano()
		return s.writeRows(ctx, e, rows)
	})
	if err == nil && e.refusals != nil {
		return e.refusals
	}
	return err
}

func (s *Store) writeRows(ctx context.Context, e *encoder, rows []series.Row) error {
	for i := range rows {
		for readings := rows[i].Readings; len(readings) > 0; {
			length := e.lineLength(readings)
			e.addLines(i, &rows[i], readings[:length])
			if readings = readings[length:]; len(e.body) >= requestBytes {
				if err := s.flush(ctx, e); err != nil {
					return err
				}
			}
		}
	}
	return s.flush(ctx, e)
}

func (s *Store) flush(ctx context.Context, e *encoder) error {
	if len(e.lines) == 0 {
		return nil
	}
	// The body is copied, as a request may be read after it has failed.
	refused, err := asRefusal(s.server.write(ctx, string(e.body)))
	if refused != nil {
		err = sieve{s, e}.isolate(ctx, refused)
	}
	e.body, e.lines = e.body[:0], e.lines[:0]
	return err
}
