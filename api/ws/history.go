package ws

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/telemetry"
)

const (
	defaultLimit = 100
	// previousPointReach is how far back fetchLatestPreviousPoint looks.
	previousPointReach = 365 * 24 * time.Hour
)

// span is a range of history and the way to read it.
type span struct {
	StartTs                  integer `json:"startTs"`
	EndTs                    integer `json:"endTs"`
	TimeWindow               integer `json:"timeWindow"`
	Limit                    integer `json:"limit"`
	Agg                      string  `json:"agg"`
	Interval                 integer `json:"interval"`
	IntervalType             string  `json:"intervalType"`
	TimeZoneID               string  `json:"timeZoneId"`
	FetchLatestPreviousPoint bool    `json:"fetchLatestPreviousPoint"`
}

func now() integer { return integer(time.Now().UnixMilli()) }

// window takes the end from timeWindow. Without a start, the window ends now.
func (s span) window() span {
	s.StartTs = cmp.Or(s.StartTs, now()-s.TimeWindow)
	s.EndTs = s.StartTs + s.TimeWindow
	return s
}

func (s span) aggregated() bool { return s.Agg != "" && !strings.EqualFold(s.Agg, "NONE") }

// history reads the points of each key in turn: raw ones newest first, aggregates oldest first.
func (s *session) history(ctx context.Context, subject auth.Subject, keys []string, within span) ([]model.Datum, error) {
	found, err := s.Readings.History(ctx, subject, telemetry.Query{
		Keys: keys, StartTs: int64(within.StartTs), EndTs: int64(within.EndTs), Limit: int(cmp.Or(within.Limit, defaultLimit)),
		Aggregate: strings.ToUpper(within.Agg), Interval: int64(within.Interval), IntervalType: strings.ToUpper(within.IntervalType), TimeZone: within.TimeZoneID,
	})
	var points []model.Datum
	for key, samples := range found {
		for _, sample := range samples {
			points = append(points, model.Datum{Key: key, Ts: sample.Ts, Value: sample.Value})
		}
	}
	if err != nil || !within.FetchLatestPreviousPoint {
		return points, err
	}
	previous, err := s.history(ctx, subject, keys, span{StartTs: within.StartTs - integer(previousPointReach.Milliseconds()), EndTs: within.StartTs, Limit: 1})
	points = append(points, previous...)
	slices.SortStableFunc(points, func(a, b model.Datum) int { return cmp.Compare(b.Ts, a.Ts) })
	return points, err
}

// followWindow follows a feed and reads its window. The client chose the window's end some
// time ago, so the points from there to the present are read too, as the feed's first change.
func (s *session) followWindow(ctx context.Context, f *feed, window span) (points []model.Datum, since live.Update, err error) {
	f.history = true
	if err := s.follow(ctx, f); err != nil {
		return nil, since, err
	}
	if points, err = s.history(ctx, f.subject, f.keys, window); err != nil {
		return nil, since, err
	}
	if !window.aggregated() {
		f.learn(points)
	}
	if end := now() + 1; window.EndTs < end {
		since.Values, err = s.history(ctx, f.subject, f.keys, span{StartTs: window.EndTs, EndTs: end, Limit: window.Limit})
		slices.Reverse(since.Values)
	}
	return points, since, err
}
