package telemetry

import (
	"context"
	"math"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

// Deletion selects the points of some keys with StartTs <= ts < EndTs, in Unix milliseconds.
type Deletion struct {
	Keys           []string
	StartTs, EndTs int64
	// DeleteLatest also drops each latest value that lies in the range.
	// RewriteLatest then puts the newest earlier point in its place.
	DeleteLatest, RewriteLatest bool
}

// Delete removes points for good. After an error it may be repeated.
func (s *Service) Delete(ctx context.Context, entity uuid.UUID, deletion Deletion) error {
	switch {
	case len(deletion.Keys) == 0:
		return model.Invalidf("keys is empty: name the keys to delete")
	case deletion.EndTs < deletion.StartTs:
		return model.Invalidf("endTs %d is before startTs %d: swap them", deletion.EndTs, deletion.StartTs)
	case deletion.EndTs == deletion.StartTs:
		return nil
	}
	span := series.Span{From: nanoseconds(deletion.StartTs), To: nanoseconds(deletion.EndTs)}
	// Found first, so that a value which arrives during a long deletion stays.
	replacements, err := s.replacementsFor(ctx, entity, deletion, span)
	if err != nil {
		return err
	}
	selection := series.Selection{}
	for _, key := range deletion.Keys {
		selection[key] = series.Spans{span}
	}
	if err := s.DeletePoints(ctx, entity, selection); err != nil || len(replacements) == 0 {
		return err
	}
	defer s.publisher.flush()
	defer s.editions.of(entity).Add(1)
	return s.latest.Replace(ctx, entity, replacements)
}

// DeletePoints removes history and leaves the latest values.
func (s *Service) DeletePoints(ctx context.Context, entity uuid.UUID, selection series.Selection) error {
	return s.series.Delete(ctx, entity, selection)
}

func (s *Service) replacementsFor(ctx context.Context, entity uuid.UUID, deletion Deletion, span series.Span) (replacements []latest.Replacement, _ error) {
	if !deletion.DeleteLatest {
		return nil, nil
	}
	values, err := s.Latest(ctx, entity, deletion.Keys...)
	if err != nil {
		return nil, err
	}
	for key, old := range values {
		if !span.Holds(old.Time) {
			continue
		}
		replacement := latest.Replacement{Key: key, Old: old}
		if deletion.RewriteLatest {
			earlier, err := s.series.Read(ctx, series.Query{Entity: entity, Key: key, From: math.MinInt64, To: span.From, NewestFirst: true, Limit: 1})
			if err != nil {
				return nil, err
			}
			for _, point := range earlier {
				replacement.New = model.Newest{Time: point.Time, Arrived: old.Arrived, Value: point.Value}
			}
		}
		replacements = append(replacements, replacement)
	}
	return replacements, nil
}
