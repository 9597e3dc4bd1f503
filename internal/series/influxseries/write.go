package influxseries

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

const (
	// requestBytes is where a request takes no further readings.
	requestBytes = 1 << 20
	// lineReadings bounds by how much a request can pass that.
	lineReadings = 250
)

var encoders = sync.Pool{New: func() any { return newEncoder() }}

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
		write, err := s.gate.pass(ctx, rows)
		if err != nil {
			return err
		}
		defer write.Done()
		e.body, e.lines, e.refusals, e.now = e.body[:0], e.lines[:0], nil, time.Now().UnixNano()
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
			length := e.sampleLength(readings)
			if err := s.writeSample(ctx, e, i, &rows[i], readings[:length]); err != nil {
				return err
			}
			readings = readings[length:]
		}
	}
	return s.flush(ctx, e)
}

func (s *Store) writeSample(ctx context.Context, e *encoder, index int, row *series.Row, sample []model.Reading) error {
	at := sample[0].Time
	if at < minTime || at > maxTime {
		e.refuse(index, "InfluxDB holds no times before 1677 or after 2262")
		return nil
	}
	stamp := s.frontier.advance(row.Entity, at)
	for readings := range slices.Chunk(sample, lineReadings) {
		if e.addLines(index, row, readings, stamp); len(e.body) >= requestBytes {
			if err := s.flush(ctx, e); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) flush(ctx context.Context, e *encoder) error {
	if len(e.lines) == 0 {
		return nil
	}
	// The body is copied, as a request may be read after it has failed.
	refused, err := asRefusal(s.server.write(ctx, string(e.body)))
	if refused != nil {
		err = sieve{s, e}.isolate(ctx, e.lines, refused)
	}
	e.body, e.lines = e.body[:0], e.lines[:0]
	return err
}
