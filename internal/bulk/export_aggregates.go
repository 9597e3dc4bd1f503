package bulk

import (
	"context"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/telemetry"
)

// period cuts time into buckets by the calendar and the clocks of a zone.
type period struct {
	zone *time.Location
	// days gives the first day of the period that a date is in, and of the next. Dates are in UTC.
	days func(date time.Time) (first, next time.Time)
	// step, if it is not 0, cuts each day further, from its midnight.
	step int64
}

var calendarPeriods = map[string]func(date time.Time) (first, next time.Time){
	"day": func(date time.Time) (time.Time, time.Time) { return date, date.AddDate(0, 0, 1) },
	"week": func(date time.Time) (time.Time, time.Time) {
		monday := date.AddDate(0, 0, -(int(date.Weekday())+6)%7)
		return monday, monday.AddDate(0, 0, 7)
	},
	"month": func(date time.Time) (time.Time, time.Time) {
		first := date.AddDate(0, 0, 1-date.Day())
		return first, first.AddDate(0, 1, 0)
	},
}

func parsePeriod(interval string, zone *time.Location) (*period, error) {
	if days := calendarPeriods[strings.ToLower(interval)]; days != nil {
		return &period{zone: zone, days: days}, nil
	}
	step, err := time.ParseDuration(interval)
	if err != nil || step < time.Second || step > 12*time.Hour || 24*time.Hour%step != 0 || step%time.Second != 0 {
		return nil, model.Invalidf("interval %.40q must be day, week, month, or an even part of a day from 1s to 12h, such as 15m", interval)
	}
	return &period{zone, calendarPeriods["day"], step.Milliseconds()}, nil
}

// around gives the bucket [start, end) of a moment, and the end of its day or longer period. All are Unix milliseconds.
func (p *period) around(ts int64) (start, end, periodEnd int64) {
	year, month, day := time.UnixMilli(ts).In(p.zone).Date()
	first, next := p.days(time.Date(year, month, day, 0, 0, 0, 0, time.UTC))
	// Where the clocks go back across midnight, a moment may lie beyond the end of its date.
	start, periodEnd = min(telemetry.StartOfDay(first, p.zone).UnixMilli(), ts), max(telemetry.StartOfDay(next, p.zone).UnixMilli(), ts+1)
	if p.step == 0 {
		return start, periodEnd, periodEnd
	}
	start += (ts - start) / p.step * p.step
	return start, min(start+p.step, periodEnd), periodEnd
}

// run gives the longest stretch of equal buckets, starting at from, that one read can aggregate. It ends soon after last.
func (p *period) run(from, last int64) (end, length int64) {
	_, end, _ = p.around(from)
	length = end - from
	for limit := from + length*telemetry.MaxBuckets; end <= last && end < limit; {
		_, next, periodEnd := p.around(end)
		if next-end != length {
			break
		}
		if length == p.step { // the rest of the day's whole steps at once
			next = end + (periodEnd-end)/length*length
		}
		end = min(next, limit)
	}
	return end, length
}

// writeAggregates dates each bucket by its start. It goes from point to point, so empty years cost nothing.
func (e *historyExport) writeAggregates(ctx context.Context, subject auth.Subject, key string) error {
	read := func(query telemetry.Query) ([]telemetry.Sample, error) {
		query.Keys = []string{key}
		samples, err := e.service.sources.Readings.History(ctx, subject, query)
		return samples[key], err
	}
	newest, err := read(telemetry.Query{StartTs: e.StartTs, EndTs: e.EndTs, Limit: 1})
	if err != nil || len(newest) == 0 {
		return err
	}
	last := newest[0].Ts
	for from := e.StartTs; from <= last; {
		oldest, err := read(telemetry.Query{StartTs: from, EndTs: e.EndTs, Limit: 1, OldestFirst: true})
		if err != nil || len(oldest) == 0 {
			return err
		}
		// A first bucket may be cut by the range, or by the window of an entity view: it is read from its first point.
		start := oldest[0].Ts
		if from != e.StartTs {
			start, _, _ = e.period.around(start)
			start = max(start, from)
		}
		end, length := e.period.run(start, last)
		samples, err := read(telemetry.Query{StartTs: start, EndTs: min(end, last+1), Aggregate: e.Aggregate, Interval: length})
		for i := 0; err == nil && i < len(samples); i++ {
			bucket, _, _ := e.period.around(samples[i].Ts)
			err = e.out.write(point{subject.Name, key, time.UnixMilli(bucket).In(e.Zone), samples[i].Value})
		}
		if err != nil {
			return err
		}
		from = end
	}
	return nil
}
