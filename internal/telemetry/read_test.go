package telemetry

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/latest/pebblelatest"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/series/pebbleseries"
	"github.com/millrace/millrace/internal/series/seriestest"
)

const nanosPerMilli = 1_000_000

// historyOf makes a service whose entity uuid.Nil has these points under each key.
func historyOf(t *testing.T, points []series.Point, keys ...string) *Service {
	store, err := pebbleseries.Open("series", vfs.NewMem())
	newest, latestErr := pebblelatest.Open("latest", vfs.NewMem())
	if err := errors.Join(err, latestErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = store.Close(), newest.Close() })
	for _, key := range keys {
		seriestest.Write(t, store, uuid.Nil, key, points...)
	}
	return New(store, newest, &live.Hub{})
}

func expectSamples(t *testing.T, service *Service, query Query, want ...Sample) {
	t.Helper()
	query.Keys = []string{"v", "absent", "v"}
	got, err := service.History(t.Context(), query)
	if err != nil || !slices.Equal(got["v"], want) || len(got) != min(1, len(want)) {
		t.Errorf("History(%+v) = %v, %v; want %v", query, got, err, want)
	}
}

func TestRawRangeCoversWholeMilliseconds(t *testing.T) {
	a, b, c, d := model.Int(1), model.Int(2), model.Int(3), model.Int(4)
	service := historyOf(t, []series.Point{
		{Time: -1, Value: a}, {Time: 5 * nanosPerMilli, Value: b}, {Time: 6*nanosPerMilli - 1, Value: c}, {Time: 6 * nanosPerMilli, Value: d},
	}, "v")
	expectSamples(t, service, Query{StartTs: 5, EndTs: 6, Limit: 9}, Sample{5, c}, Sample{5, b})
	expectSamples(t, service, Query{StartTs: math.MinInt64, EndTs: math.MaxInt64, Limit: 2, OldestFirst: true}, Sample{-1, a}, Sample{5, b})
	expectSamples(t, service, Query{StartTs: 6, EndTs: 1e16, Limit: 9, Aggregate: "AVG"}, Sample{6, d})
	expectSamples(t, service, Query{StartTs: 5, EndTs: 5, Limit: 9})
	expectSamples(t, service, Query{StartTs: 1e15, EndTs: 1e16, Limit: 9})
}

func TestAggregates(t *testing.T) {
	integer, double, text := model.Int, model.Float, model.String
	var points []series.Point
	for ms, value := range map[int64]model.Value{
		1000: integer(4), 1999: text("007"),
		2000: integer(-3), 2001: double(-1.5), 2002: model.Bool(true),
		4000: text("run"), 4001: text("idle"),
		5000: model.Bool(true), 5500: integer(99),
	} {
		points = append(points, series.Point{Time: ms * nanosPerMilli, Value: value})
	}
	service := historyOf(t, points, "v")
	for aggregate, want := range map[string][]Sample{
		"MIN":   {{1500, integer(4)}, {2500, double(-3)}, {4500, text("idle")}},
		"MAX":   {{1500, integer(7)}, {2500, double(-1.5)}, {4500, text("run")}},
		"SUM":   {{1500, integer(11)}, {2500, double(-4.5)}, {4500, integer(0)}, {5250, integer(0)}},
		"AVG":   {{1500, double(5.5)}, {2500, double(-2.25)}, {4500, double(0)}, {5250, double(0)}},
		"COUNT": {{1500, integer(2)}, {2500, integer(3)}, {4500, integer(2)}, {5250, integer(1)}},
	} {
		expectSamples(t, service, Query{StartTs: 1000, EndTs: 5500, Aggregate: aggregate, Interval: 1000, Limit: 1}, want...)
	}
	expectSamples(t, service, Query{StartTs: 5500, EndTs: 5500, Aggregate: "SUM", Interval: 1000}, Sample{5500, integer(99)})
	expectSamples(t, service, Query{StartTs: math.MinInt64, EndTs: math.MaxInt64, Aggregate: "COUNT", Interval: math.MaxInt64},
		Sample{math.MaxInt64/2 - 1, integer(9)})
}

func TestRefusedQueriesNameTheField(t *testing.T) {
	service := historyOf(t, nil)
	for want, query := range map[string]Query{
		"limit":         {EndTs: 9, Limit: MaxSamples + 1},
		"agg":           {EndTs: 9, Aggregate: "MEDIAN"},
		"intervalType":  {EndTs: 9, Aggregate: "AVG", IntervalType: "DAY"},
		"interval must": {EndTs: 9, Aggregate: "AVG", Interval: -1},
		"endTs":         {StartTs: 9, Aggregate: "AVG", Interval: 1},
		"10000 buckets": {EndTs: 10*MaxBuckets + 1, Aggregate: "AVG", Interval: 10},
		"buckets":       {StartTs: math.MinInt64, EndTs: math.MaxInt64, Aggregate: "AVG", IntervalType: "QUARTER"},
	} {
		if _, err := service.History(t.Context(), query); !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("History(%+v) = %v; want a refusal about %s", query, err, want)
		}
	}
	expectSamples(t, service, Query{EndTs: 10 * MaxBuckets, Aggregate: "AVG", Interval: 10})
}

func TestAnswerIsBoundedOverAllKeys(t *testing.T) {
	points := make([]series.Point, MaxSamples/2+1)
	for i := range points {
		points[i] = series.Point{Time: int64(i), Value: model.Bool(true)}
	}
	query := Query{Keys: []string{"a", "b"}, EndTs: 9, Limit: MaxSamples}
	if _, err := historyOf(t, points, query.Keys...).History(t.Context(), query); !errors.Is(err, model.ErrInvalid) {
		t.Errorf("History() of over %d values = %v; want a refusal", MaxSamples, err)
	}
}
