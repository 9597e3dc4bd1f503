package rest

import (
	"context"
	"math"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/telemetry"
)

// SeriesBody is a write of time series.
type SeriesBody struct {
	AnyEntityPath
	Scope   string `path:"scope" doc:"Ignored. Clients send ANY."`
	RawBody []byte
}

type expiringSeriesInput struct {
	SeriesBody
	TTL int64 `path:"ttl" minimum:"0" doc:"Seconds from now until these points are deleted. 0 keeps them."`
}

func (s *server) saveSeries(ctx context.Context, in *SeriesBody) (none, error) {
	return s.saveExpiringSeries(ctx, &expiringSeriesInput{SeriesBody: *in})
}

func (s *server) saveExpiringSeries(ctx context.Context, in *expiringSeriesInput) (none, error) {
	limits := s.Limits
	limits.ReportBytes = maxBodyBytes
	readings, err := payload.ParseRequest(string(in.RawBody), limits, time.Now().UnixNano())
	if err != nil {
		return none{}, err
	}
	life := time.Duration(min(in.TTL, int64(math.MaxInt64/time.Second))) * time.Second
	return none{}, storeError(s.Readings.SaveFor(ctx, callerOf(ctx), in.entity(), readings, life))
}

type deleteSeriesInput struct {
	AnyEntityPath
	KeysQuery
	All           bool  `query:"deleteAllDataForKeys" doc:"Delete all points up to now, in place of a range."`
	StartTs       int64 `query:"startTs" doc:"First Unix millisecond to delete."`
	EndTs         int64 `query:"endTs" doc:"The millisecond after the last."`
	DeleteLatest  bool  `query:"deleteLatest" default:"true" doc:"Also delete a latest value that lies in the range."`
	RewriteLatest bool  `query:"rewriteLatestIfDeleted" doc:"Put the newest earlier point in its place."`

	ranged bool
}

// Resolve implements huma.Resolver.
func (in *deleteSeriesInput) Resolve(ctx huma.Context) []error {
	in.ranged = hasRange(ctx)
	return nil
}

func (s *server) deleteSeries(ctx context.Context, in *deleteSeriesInput) (none, error) {
	deletion := telemetry.Deletion{Keys: in.keys(), StartTs: in.StartTs, EndTs: in.EndTs, DeleteLatest: in.DeleteLatest, RewriteLatest: in.RewriteLatest}
	if in.All {
		// The present millisecond counts, or a point that was written just before would stay.
		deletion.StartTs, deletion.EndTs = 0, time.Now().UnixMilli()+1
	} else if !in.ranged {
		return none{}, model.Invalidf("startTs and endTs are both needed, unless deleteAllDataForKeys is true")
	}
	return none{}, storeError(s.Readings.Delete(ctx, callerOf(ctx), in.entity(), deletion))
}
