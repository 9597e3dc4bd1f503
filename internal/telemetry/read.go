package telemetry

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

// MaxSamples is the greatest limit of a raw read, and the most samples that one
// answer holds over all its keys.
const MaxSamples = 1_000_000

// scanPage is large beside the chunk and the head that each read passes over again.
const scanPage = 16 << 10

// Query selects history in ThingsBoard's terms: StartTs <= ts < EndTs, in Unix milliseconds.
type Query struct {
	Entity         uuid.UUID
	Keys           []string
	StartTs, EndTs int64

	// Limit, for each key, and OldestFirst apply to raw reads only.
	Limit       int
	OldestFirst bool

	// Aggregate is MIN, MAX, AVG, SUM or COUNT. The read is raw if it is NONE or
	// empty, or if there is neither an Interval nor a calendar IntervalType.
	Aggregate string
	Interval  int64
	// IntervalType is MILLISECONDS (or empty), WEEK, WEEK_ISO, MONTH or QUARTER.
	IntervalType string
	// TimeZone places calendar buckets. Empty or unknown, it is the server's.
	TimeZone string
}

// Sample is a point, or the aggregate of a bucket at its midpoint.
type Sample struct {
	Ts    int64 // Unix milliseconds
	Value model.Value
}

// keyReader reads one key. It may stop once it has more than room samples.
type keyReader func(ctx context.Context, key string, room int) ([]Sample, error)

// Latest returns the newest reading of those keys that have one; with no keys, of all.
func (s *Service) Latest(ctx context.Context, entity uuid.UUID, keys ...string) (map[string]model.Newest, error) {
	values, err := s.latest.Read(ctx, entity, keys...)
	if err != nil {
		return nil, fmt.Errorf("read latest values: %w", err)
	}
	return values, nil
}

// LatestOf returns one key's newest reading for each of many entities, by index. Where there is none, its value has KindNone.
func (s *Service) LatestOf(ctx context.Context, entities []uuid.UUID, key string) ([]model.Newest, error) {
	return s.latest.ReadKey(ctx, entities, key)
}

// Scan yields a key's points with fromMs <= ts < toMs, oldest first. It holds one page of them at a time.
func (s *Service) Scan(ctx context.Context, entity uuid.UUID, key string, fromMs, toMs int64) iter.Seq2[series.Point, error] {
	return func(yield func(series.Point, error) bool) {
		query := series.Query{Entity: entity, Key: key, From: nanoseconds(fromMs), To: nanoseconds(toMs), Limit: scanPage}
		for {
			points, err := s.series.Read(ctx, query)
			if err != nil {
				yield(series.Point{}, fmt.Errorf("read history: %w", err))
				return
			}
			for _, point := range points {
				if !yield(point, nil) {
					return
				}
			}
			if len(points) < scanPage {
				return
			}
			query.From = points[len(points)-1].Time + 1
		}
	}
}

// History returns the samples of each key that has any in the range.
func (s *Service) History(ctx context.Context, query Query) (map[string][]Sample, error) {
	read, err := s.readerFor(query)
	if err != nil {
		return nil, err
	}
	history, room := map[string][]Sample{}, MaxSamples
	for _, key := range slices.Compact(slices.Sorted(slices.Values(query.Keys))) {
		samples, err := read(ctx, key, room)
		if err != nil {
			return nil, fmt.Errorf("read history: %w", err)
		}
		if room -= len(samples); room < 0 {
			return nil, model.Invalidf("the answer would hold over %d values: ask for fewer keys or a shorter range", MaxSamples)
		}
		if len(samples) > 0 {
			history[key] = samples
		}
	}
	return history, nil
}

func (s *Service) readerFor(query Query) (keyReader, error) {
	if query.Aggregate == "" || query.Aggregate == "NONE" {
		return s.rawReader(query)
	}
	aggregate := aggregates[query.Aggregate]
	if aggregate == nil {
		return nil, model.Invalidf("agg %q is unknown: use MIN, MAX, AVG, SUM, COUNT or NONE", query.Aggregate)
	}
	bounds, err := bucketBounds(query)
	if err != nil {
		return nil, err
	}
	if bounds == nil {
		return s.rawReader(query)
	}
	return s.bucketReader(query.Entity, bounds, aggregate), nil
}

func (s *Service) rawReader(query Query) (keyReader, error) {
	if query.Limit < 1 || query.Limit > MaxSamples {
		return nil, model.Invalidf("limit must be from 1 to %d, not %d: read a longer history in several ranges", MaxSamples, query.Limit)
	}
	return func(ctx context.Context, key string, room int) ([]Sample, error) {
		points, err := s.series.Read(ctx, series.Query{
			Entity: query.Entity, Key: key, From: nanoseconds(query.StartTs), To: nanoseconds(query.EndTs),
			NewestFirst: !query.OldestFirst, Limit: min(query.Limit, room+1),
		})
		samples := make([]Sample, len(points))
		for i, point := range points {
			samples[i] = Sample{Milliseconds(point.Time), point.Value}
		}
		return samples, err
	}, nil
}

func (s *Service) bucketReader(entity uuid.UUID, bounds []int64, aggregate func(series.Summary) model.Value) keyReader {
	nanoBounds := make([]int64, len(bounds))
	for i, bound := range bounds {
		nanoBounds[i] = nanoseconds(bound)
	}
	return func(ctx context.Context, key string, _ int) ([]Sample, error) {
		summaries, err := s.series.Summarize(ctx, entity, key, nanoBounds)
		var samples []Sample
		for i, summary := range summaries {
			// MIN and MAX have no value where there are only booleans and JSON.
			if value := aggregate(summary); summary.Count > 0 && value.Kind() != model.KindNone {
				samples = append(samples, Sample{midpoint(bounds[i], bounds[i+1]), value})
			}
		}
		return samples, err
	}
}

var aggregates = map[string]func(series.Summary) model.Value{
	"MIN":   func(s series.Summary) model.Value { return s.Min },
	"MAX":   func(s series.Summary) model.Value { return s.Max },
	"SUM":   func(s series.Summary) model.Value { return s.Sum },
	"COUNT": func(s series.Summary) model.Value { return model.Int(s.Count) },
	"AVG": func(s series.Summary) model.Value {
		sum, _ := s.Sum.Number()
		return model.Float(sum / float64(max(s.Numbers, 1)))
	},
}

// Milliseconds gives the Unix millisecond in which a stored time lies.
func Milliseconds(nanos int64) int64 { return time.Unix(0, nanos).UnixMilli() }

// nanoseconds gives the start of a millisecond, or the nearest time that a store can hold.
func nanoseconds(millis int64) int64 {
	const perMilli = int64(time.Millisecond)
	switch {
	case millis > math.MaxInt64/perMilli:
		return math.MaxInt64
	case millis < math.MinInt64/perMilli:
		return math.MinInt64
	default:
		return millis * perMilli
	}
}
