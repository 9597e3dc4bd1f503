package influxseries

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

// Summarize implements series.Store. The server adds up the buckets that it can; the points of the others are read.
func (s *Store) Summarize(ctx context.Context, entity uuid.UUID, key string, bounds []int64) (summaries []series.Summary, err error) {
	if len(bounds) < 2 {
		return nil, nil
	}
	job := summarizer{Store: s, entity: entity, key: key, bounds: make([]int64, len(bounds))}
	for i, bound := range bounds {
		job.bounds[i] = clampTime(bound)
	}
	err = s.call(ctx, readTimeout, func(ctx context.Context) (err error) {
		summaries, err = job.run(ctx)
		return err
	})
	return summaries, err
}

type summarizer struct {
	*Store
	entity uuid.UUID
	key    string
	bounds []int64
}

// totals is what the server says of one bucket.
type totals struct {
	numbers, texts, booleans int64
	least, most, sum         float64
	hasFloat                 bool
	// tangled is set if points may be counted twice or have a type that they no longer have.
	tangled bool
}

func (t totals) count() int64 { return t.numbers + t.texts + t.booleans }

// seemsWhole tells that the numbers may all be integers.
func (t totals) seemsWhole() bool { return t.numbers > 0 && !t.hasFloat }

// exact tells whether the totals give the contract's answer.
func (t totals) exact() bool {
	sumMayRound := t.seemsWhole() && float64(t.numbers)*max(math.Abs(t.least), math.Abs(t.most)) >= exactBelow
	return !t.tangled && t.texts == 0 && (t.numbers == 0 || t.booleans == 0) && !sumMayRound
}

func (t totals) summary() series.Summary {
	s := series.Summary{Count: t.count(), Numbers: t.numbers, Sum: model.Int(0)}
	if t.seemsWhole() {
		s.Min, s.Max, s.Sum = model.Int(int64(t.least)), model.Int(int64(t.most)), model.Int(int64(t.sum))
	} else if t.numbers > 0 {
		s.Min, s.Max, s.Sum = model.Float(t.least), model.Float(t.most), model.Float(t.sum)
	}
	return s
}

func (s summarizer) run(ctx context.Context) ([]series.Summary, error) {
	buckets, err := s.totals(ctx)
	if answer, ok := errors.AsType[*answerError](err); ok && strings.Contains(answer.message, "unsupported value") {
		return s.tally(ctx, s.bounds) // a sum overflowed, and JSON has no infinity
	}
	if err == nil && slices.ContainsFunc(buckets, totals.seemsWhole) {
		err = s.findFractions(ctx, buckets)
	}
	if err != nil {
		return nil, err
	}
	summaries := make([]series.Summary, 0, len(buckets))
	for first := 0; first < len(buckets); first = len(summaries) {
		if buckets[first].exact() {
			summaries = append(summaries, buckets[first].summary())
			continue
		}
		end := first + 1
		for end < len(buckets) && (!buckets[end].exact() || buckets[end].count() == 0) {
			end++
		}
		tallied, err := s.tally(ctx, s.bounds[first:end+1])
		if err != nil {
			return nil, err
		}
		summaries = append(summaries, tallied...)
	}
	return summaries, nil
}

func (s summarizer) totals(ctx context.Context) ([]totals, error) {
	buckets := make([]totals, len(s.bounds)-1)
	selection := fmt.Sprintf("count(%[1]s), count(%[2]s), count(%[3]s), min(%[1]s), max(%[1]s), sum(%[1]s), max(%[4]s)",
		field(s.key, ""), field(s.key, textSuffix), field(s.key, boolSuffix), field(s.key, markSuffix))
	return buckets, s.aggregate(ctx, selection, "", 7, func(bucket int, cells []any) {
		t := totals{tangled: buckets[bucket].count() > 0}
		t.numbers, _ = asInteger(cells[0])
		t.texts, _ = asInteger(cells[1])
		t.booleans, _ = asInteger(cells[2])
		t.least, _ = asFloat(cells[3])
		t.most, _ = asFloat(cells[4])
		t.sum, _ = asFloat(cells[5])
		mark, _ := asInteger(cells[6])
		t.hasFloat = slices.Contains([]model.Kind{model.Kind(mark / kindUnit), impliedKind(t.least), impliedKind(t.most), impliedKind(t.sum)}, model.KindFloat)
		if t.count() > 0 {
			buckets[bucket] = t
		}
	})
}

// findFractions looks for floats among numbers whose extremes and sum are whole.
func (s summarizer) findFractions(ctx context.Context, buckets []totals) error {
	number := field(s.key, "")
	return s.aggregate(ctx, "count("+number+")", " AND "+number+" % 1 != 0", 1, func(bucket int, cells []any) {
		if fractions, _ := asInteger(cells[0]); fractions > 0 {
			buckets[bucket].hasFloat = true
		}
	})
}

// aggregate gives take a row for each bucket and device name. Neighbours of one width share a statement.
func (s summarizer) aggregate(ctx context.Context, selection, condition string, cells int, take func(bucket int, cells []any)) error {
	var statements []string
	for bounds := s.bounds; len(bounds) > 1; {
		width, count := bounds[1]-bounds[0], 1
		for width > 0 && count+1 < len(bounds) && bounds[count+1]-bounds[count] == width {
			count++
		}
		statement := fmt.Sprintf("SELECT %s %s%s GROUP BY *", selection, source(s.entity, bounds[0], bounds[count]), condition)
		if count > 1 {
			statement += fmt.Sprintf(", time(%dns, %dns) fill(none)", width, bounds[0]%width)
		}
		if width != 0 {
			statements = append(statements, statement)
		}
		bounds = bounds[count:]
	}
	if len(statements) == 0 {
		return nil
	}
	_, err := s.server.query(ctx, strings.Join(statements, ";"), func(part table) error {
		return part.eachRow(cells, func(at int64, cells []any) error {
			next := sort.Search(len(s.bounds), func(i int) bool { return s.bounds[i] > at })
			if next == 0 || next == len(s.bounds) {
				return errStrangeAnswer
			}
			take(next-1, cells)
			return nil
		})
	})
	return err
}

// tally adds up every point here.
func (s summarizer) tally(ctx context.Context, bounds []int64) ([]series.Summary, error) {
	buckets := series.NewBuckets(bounds)
	query := series.Query{Entity: s.entity, Key: s.key, From: bounds[0], To: bounds[len(bounds)-1]}
	if _, err := s.scan(ctx, query, 0, buckets.Add); err != nil {
		return nil, err
	}
	return buckets.Summaries(), nil
}
