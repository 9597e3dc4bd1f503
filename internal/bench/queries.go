package bench

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/model"
)

// queryInFlight lets one connection keep its pace through a slow fsync.
const queryInFlight = 1024

// QuerySizes describe a run of Queries. All are above zero.
type QuerySizes struct {
	Devices int
	// Points is the whole history, of which each key of the first device has LongSeries.
	Points, LongSeries int
	// Rate is the reports a second that arrive during the Calls of each kind.
	Rate, Calls int
}

// samples is how many each device but the first has.
func (q QuerySizes) samples() int {
	others := pointsPerReport * (q.Devices - 1)
	return max((q.Points-pointsPerReport*q.LongSeries+others-1)/others, 1)
}

// Queries fills a tenant that has no devices, and times what dashboards ask of it. Meanwhile
// a gateway reports for all those devices, and so rewrites the very values that are asked for.
func (s Subject) Queries(ctx context.Context, sizes QuerySizes) (Figures, error) {
	if sizes.Devices < len(deviceTypes) {
		return nil, model.Invalidf("devices must be at least %d", len(deviceTypes))
	}
	options := Options{Devices: sizes.Devices, Gateway: true, InFlight: queryInFlight, Rate: sizes.Rate}
	devices := newFleet(options)
	for i, d := range devices.devices {
		d.name = fmt.Sprintf("%s-unit-%06d", benchName, i+1) // other runs would look for theirs under another profile
	}
	data, filling, err := s.fill(ctx, devices, sizes)
	if err != nil {
		return nil, err
	}
	for _, d := range devices.devices {
		d.steady = true
	}
	asking, err := s.duringIngest(ctx, options, devices, func(ctx context.Context) (Figures, error) {
		return s.ask(ctx, sizes.Calls, data.timings()...)
	})
	return append(filling, asking...), err
}

func (data *dataset) timings() []timing {
	const percentile, latestMs, pageMs, aggregateMs = 95, 5, 100, 200
	byTemperature := slices.SortedFunc(slices.Values(data.reporting), compareTemperatures)
	return []timing{
		{"Latest values", data.latestValues, percentile, latestMs},
		{"Page of devices", data.plainPage, percentile, pageMs},
		{"Page of devices by name", data.sortedPage, percentile, pageMs},
		{"Page of devices with textSearch", data.searchedPage, percentile, pageMs},
		{"Entity query by name", func() question { return entityQuery(data.byName, nameKey) }, percentile, pageMs},
		{"Entity query by latest value", func() question { return entityQuery(byTemperature, temperatureKey) }, percentile, pageMs},
		{fmt.Sprintf("Averages of %d points", len(data.long)), data.averages, percentile, aggregateMs},
	}
}
