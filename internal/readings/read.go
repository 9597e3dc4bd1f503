package readings

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/telemetry"
)

// Latest returns, sorted by key, the latest value of those keys that have one; with no keys, of all.
// The caller has checked permission on subject.
func (s *Service) Latest(ctx context.Context, subject auth.Subject, keys ...string) ([]model.Datum, error) {
	g, err := s.grantOf(ctx, subject)
	keys, some := g.latestKeys(keys)
	if err != nil || !some {
		return nil, err
	}
	values, err := s.sources.Telemetry.Latest(ctx, g.entity, keys...)
	if err != nil {
		return nil, err
	}
	data := make([]model.Datum, 0, len(values))
	var beyond []string
	for key, newest := range values {
		if datum := telemetry.DatumOf(key, newest); g.covers(datum.Ts) {
			data = append(data, datum)
		} else if datum.Ts >= g.end {
			beyond = append(beyond, key)
		}
	}
	// For a key that has moved past a view's window, the last point in the window stands in.
	last, err := s.sources.Telemetry.History(ctx, telemetry.Query{Entity: g.entity, Keys: beyond, StartTs: g.start, EndTs: g.end, Limit: 1})
	if err != nil {
		return nil, err
	}
	for key, samples := range last {
		data = append(data, model.Datum{Key: key, Ts: samples[0].Ts, Value: samples[0].Value})
	}
	slices.SortFunc(data, func(a, b model.Datum) int { return cmp.Compare(a.Key, b.Key) })
	return data, nil
}

// History answers query for subject, on which the caller has checked permission.
func (s *Service) History(ctx context.Context, subject auth.Subject, query telemetry.Query) (map[string][]telemetry.Sample, error) {
	g, err := s.grantOf(ctx, subject)
	if err != nil {
		return nil, err
	}
	query.Entity, query.Keys = g.entity, g.shown(query.Keys)
	start, end := max(query.StartTs, g.start), min(query.EndTs, g.end)
	switch {
	case start < end:
		query.StartTs, query.EndTs = start, end
	case query.StartTs != query.EndTs || !g.covers(query.StartTs):
		// Nothing is to be shown, yet the query is still judged. Equal bounds alone would make a bucket of 1 ms.
		query.Keys = nil
	}
	return s.sources.Telemetry.History(ctx, query)
}

// Scan yields a key's points with fromMs <= ts < toMs, oldest first. The caller has checked permission on subject.
func (s *Service) Scan(ctx context.Context, subject auth.Subject, key string, fromMs, toMs int64) iter.Seq2[series.Point, error] {
	return func(yield func(series.Point, error) bool) {
		switch g, err := s.grantOf(ctx, subject); {
		case err != nil:
			yield(series.Point{}, err)
		case !g.hides(key):
			s.sources.Telemetry.Scan(ctx, g.entity, key, max(fromMs, g.start), min(toMs, g.end))(yield)
		}
	}
}
