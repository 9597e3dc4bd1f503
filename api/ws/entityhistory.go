package ws

import (
	"context"
	"fmt"
	"strings"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/telemetry"
)

// historyPart fills the rows of a page with history, and sends them.
type historyPart func(ctx context.Context, page entityPage) error

// historyParts are in ThingsBoard's order.
func (e *entityData) historyParts() (parts []historyPart) {
	c := &e.command
	if c.AggHistoryCmd != nil {
		parts = append(parts, e.aggregatesPart(c.AggHistoryCmd.Keys, c.AggHistoryCmd.span))
	}
	if c.AggTsCmd != nil {
		parts = append(parts, e.aggregatesPart(c.AggTsCmd.Keys, e.moved(c.AggTsCmd.span)))
	}
	if c.HistoryCmd != nil {
		parts = append(parts, e.sendRange)
	}
	if c.TsCmd != nil {
		parts = append(parts, e.sendWindow)
	}
	return parts
}

// moved keeps a window up with the time that has passed since the command.
func (e *entityData) moved(window span) span {
	if window.StartTs != 0 {
		window.StartTs += e.age
	}
	return window.window()
}

func (e *entityData) sendRange(ctx context.Context, page entityPage) error {
	asked := e.command.HistoryCmd
	keys := distinct(asked.Keys)
	return e.sendSeries(page, keys, func(row query.EntityData) ([]model.Datum, error) {
		return e.history(ctx, row.Subject, keys, asked.span)
	})
}

func (e *entityData) sendWindow(ctx context.Context, page entityPage) error {
	keys, window := distinct(e.command.TsCmd.Keys), e.moved(e.command.TsCmd.span)
	if len(keys) == 0 {
		return model.Invalidf("tsCmd.keys is required")
	}
	var firstChanges []change
	err := e.sendSeries(page, keys, func(row query.EntityData) ([]model.Datum, error) {
		f := &feed{source: source{subject: row.Subject, kind: live.Telemetry}, sub: e.sub, keys: keys, show: e.seriesUpdate(row.EntityID)}
		points, since, err := e.followWindow(ctx, f, window)
		firstChanges = append(firstChanges, change{feed: f, update: since})
		return points, err
	})
	if err != nil {
		return err
	}
	for _, first := range firstChanges {
		e.sendChange(first.feed, first.update)
	}
	return nil
}

// sendSeries gives a key without points an empty array.
func (e *entityData) sendSeries(page entityPage, keys []string, read func(query.EntityData) ([]model.Datum, error)) error {
	values := 0
	for _, row := range page.Data {
		points, err := read(row)
		if err != nil {
			return err
		}
		if values += len(keys) + len(points); values > telemetry.MaxSamples {
			return errTooManyValues
		}
		for _, key := range keys {
			row.Timeseries[key] = []query.TsValue{}
		}
		addPoints(row.Timeseries, points)
	}
	e.sendRows(page)
	return nil
}

var errTooManyValues = model.Invalidf("The answer would hold over %d values: lower pageSize or limit, or name fewer keys", telemetry.MaxSamples)

func addPoints(series map[string][]query.TsValue, points []model.Datum) map[string][]query.TsValue {
	for _, point := range points {
		series[point.Key] = append(series[point.Key], tsValue(point))
	}
	return series
}

func (e *entityData) seriesUpdate(id model.EntityID) func([]model.Datum) any {
	return func(news []model.Datum) any {
		return e.update(query.EntityData{EntityID: id, Timeseries: addPoints(map[string][]query.TsValue{}, news)})
	}
}

// comparison is an aggregate beside that of an earlier range. Either is null if it was not asked for.
type comparison struct {
	Current  *query.TsValue `json:"current"`
	Previous *query.TsValue `json:"previous"`
}

func (e *entityData) aggregatesPart(keys []aggKey, within span) historyPart {
	return func(ctx context.Context, page entityPage) error {
		if len(page.Data)*len(keys) > telemetry.MaxSamples {
			return errTooManyValues
		}
		for _, row := range page.Data {
			for _, key := range keys {
				compared, err := e.compare(ctx, row.Subject, key, within)
				if err != nil {
					return err
				}
				row.AggLatest[fmt.Sprint(key.ID)] = compared
			}
		}
		e.sendRows(page)
		return nil
	}
}

func (s *session) compare(ctx context.Context, subject auth.Subject, key aggKey, within span) (compared comparison, err error) {
	if !key.PreviousValueOnly {
		compared.Current, err = s.aggregate(ctx, subject, key, within.StartTs, within.EndTs)
	}
	if err == nil && key.PreviousStartTs != nil && key.PreviousEndTs != nil {
		compared.Previous, err = s.aggregate(ctx, subject, key, *key.PreviousStartTs, *key.PreviousEndTs)
	}
	return compared, err
}

// aggregate takes a whole range as one bucket. The sum and the count of no points are 0.
func (s *session) aggregate(ctx context.Context, subject auth.Subject, key aggKey, from, to integer) (*query.TsValue, error) {
	points, err := s.history(ctx, subject, []string{key.Key}, span{StartTs: from, EndTs: to, Agg: key.Agg, Interval: max(to-from, 1), Limit: 1})
	switch {
	case len(points) > 0:
		return new(tsValue(points[0])), err
	case strings.EqualFold(key.Agg, "SUM"), strings.EqualFold(key.Agg, "COUNT"):
		return &query.TsValue{Ts: int64(from + (to-from)/2), Value: "0"}, err
	default:
		return &query.TsValue{}, err
	}
}
