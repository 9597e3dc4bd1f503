package rest

import (
	"context"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/telemetry"
)

func (s *server) telemetryRoutes() {
	handle(s, get(valuesPath+"/keys/timeseries", anyUser, "List the keys that have a latest value").withBareErrors(), s.listSeriesKeys)
	handle(s, get(valuesPath+"/values/timeseries", anyUser, "Read latest values, or history between two times").withBareErrors(), s.readSeries)
	handleValues(s, post(valuesPath+"/timeseries/{scope}", anyUser, "Write time series").withBareErrors(), s.saveSeries)
	handleValues(s, post(valuesPath+"/timeseries/{scope}/{ttl}", anyUser, "Write time series that expire").withBareErrors(), s.saveExpiringSeries)
	handle(s, del(valuesPath+"/timeseries/delete", anyUser, "Delete time series").withBareErrors(), s.deleteSeries)
}

// hasRange tells a bound of 0 from none.
func hasRange(ctx huma.Context) bool { return ctx.Query("startTs") != "" && ctx.Query("endTs") != "" }

func (s *server) listSeriesKeys(ctx context.Context, in *AnyEntityPath) ([]string, error) {
	subject, err := s.Entities.Subject(ctx, callerOf(ctx), auth.Read, in.entity())
	if err != nil {
		return nil, err
	}
	values, err := s.Readings.Latest(ctx, subject)
	keys := make([]string, len(values))
	for i, datum := range values {
		keys[i] = datum.Key
	}
	return keys, err
}

type readSeriesInput struct {
	AnyEntityPath
	KeysQuery
	Strict       bool   `query:"useStrictDataTypes" doc:"Give values their JSON types, in place of text."`
	StartTs      int64  `query:"startTs" doc:"First Unix millisecond of the history. Without both bounds, the answer is the latest values."`
	EndTs        int64  `query:"endTs" doc:"The millisecond after the last."`
	Limit        int    `query:"limit" default:"100" doc:"Most points of each key, up to 1,000,000. Aggregates ignore it."`
	OrderBy      string `query:"orderBy" default:"DESC" doc:"ASC or DESC. Aggregates are always oldest first."`
	Agg          string `query:"agg" default:"NONE" doc:"MIN, MAX, AVG, SUM, COUNT or NONE."`
	Interval     int64  `query:"interval" doc:"Length of a bucket in milliseconds. A range may have up to 10,000 buckets."`
	IntervalType string `query:"intervalType" default:"MILLISECONDS" doc:"MILLISECONDS, WEEK, WEEK_ISO, MONTH or QUARTER."`
	TimeZone     string `query:"timeZone" doc:"Zone of calendar buckets, such as Asia/Shanghai. Default: the server's."`

	ranged bool
}

// Resolve implements huma.Resolver.
func (in *readSeriesInput) Resolve(ctx huma.Context) []error {
	in.ranged = hasRange(ctx)
	return nil
}

func (s *server) readSeries(ctx context.Context, in *readSeriesInput) (map[string]samplesJSON, error) {
	subject, err := s.Entities.Subject(ctx, callerOf(ctx), auth.Read, in.entity())
	if err != nil {
		return nil, err
	}
	read := s.readLatest
	if in.ranged {
		read = s.readHistory
	}
	found, err := read(ctx, subject, in)
	answer := make(map[string]samplesJSON, len(found))
	for key, samples := range found {
		answer[key] = samplesJSON{samples, in.Strict}
	}
	return answer, err
}

// readLatest gives a named key without a value a null, dated now.
func (s *server) readLatest(ctx context.Context, subject auth.Subject, in *readSeriesInput) (map[string][]telemetry.Sample, error) {
	keys := in.keys()
	values, err := s.Readings.Latest(ctx, subject, keys...)
	found, missing := map[string][]telemetry.Sample{}, []telemetry.Sample{{Ts: time.Now().UnixMilli()}}
	for _, key := range keys {
		found[key] = missing
	}
	for _, datum := range values {
		found[datum.Key] = []telemetry.Sample{{Ts: datum.Ts, Value: datum.Value}}
	}
	return found, err
}

func (s *server) readHistory(ctx context.Context, subject auth.Subject, in *readSeriesInput) (map[string][]telemetry.Sample, error) {
	order := strings.ToUpper(in.OrderBy)
	if order != "ASC" && order != "DESC" {
		return nil, model.Invalidf("orderBy %q is unknown: use ASC or DESC", in.OrderBy)
	}
	return s.Readings.History(ctx, subject, telemetry.Query{
		Keys: in.keys(), StartTs: in.StartTs, EndTs: in.EndTs, Limit: in.Limit, OldestFirst: order == "ASC",
		Aggregate: strings.ToUpper(in.Agg), Interval: in.Interval, IntervalType: strings.ToUpper(in.IntervalType), TimeZone: in.TimeZone,
	})
}
