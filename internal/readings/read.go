package readings

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/telemetry"
)

// Latest returns, sorted by key, the latest value of those keys that have one; with no keys, of all.
// The caller has checked permission on subject.
func (s *Service) Latest(ctx context.Context, subject auth.Subject, keys ...string) ([]model.Datum, error) {
	values, err := s.sources.Telemetry.Latest(ctx, subject.ID, keys...)
	data := make([]model.Datum, 0, len(values))
	for key, newest := range values {
		data = append(data, model.Datum{Key: key, Ts: telemetry.Milliseconds(newest.Time), Value: newest.Value})
	}
	slices.SortFunc(data, func(a, b model.Datum) int { return cmp.Compare(a.Key, b.Key) })
	return data, err
}

// History answers query for subject, on which the caller has checked permission.
func (s *Service) History(ctx context.Context, subject auth.Subject, query telemetry.Query) (map[string][]telemetry.Sample, error) {
	query.Entity = subject.ID
	return s.sources.Telemetry.History(ctx, query)
}

// Scan yields a key's points with fromMs <= ts < toMs, oldest first. The caller has checked permission on subject.
func (s *Service) Scan(ctx context.Context, subject auth.Subject, key string, fromMs, toMs int64) iter.Seq2[series.Point, error] {
	return s.sources.Telemetry.Scan(ctx, subject.ID, key, fromMs, toMs)
}

// Subscribe has deliver called as live.Hub does, when latest values of subject move or are deleted.
// The caller has checked permission on subject.
func (s *Service) Subscribe(_ context.Context, subject auth.Subject, deliver func(live.Update)) (cancel func(), err error) {
	return s.sources.Live.Subscribe(live.Topic{Kind: live.Telemetry, ID: subject.ID}, deliver), nil
}
