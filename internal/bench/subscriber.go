package bench

import (
	"context"
	"io"
)

// takenMetric counts the reports that Millrace has taken in and run.
const takenMetric = `millrace_node_reports_total{node="MQTT_INGRESS",status="SUCCESS"}`

// subscriber is a Millrace behind an outside broker, which gets the same messages as a plain one.
type subscriber struct {
	millrace
	takenBefore float64
}

func (s *subscriber) prepare(ctx context.Context, fleet *fleet, progress io.Writer) error {
	if err := s.millrace.prepare(ctx, fleet, progress); err != nil {
		return err
	}
	for _, d := range fleet.devices {
		d.token = ""
	}
	if fleet.gateway != nil {
		fleet.gateway.token = ""
	}
	if err := scrape(ctx, s.api, map[string]*float64{takenMetric: &s.takenBefore}); err != nil {
		return err
	}
	return plainBroker{}.prepare(ctx, fleet, progress)
}

// unstored also counts what still waits at the broker.
func (s *subscriber) unstored(ctx context.Context, acknowledged int64) (int64, error) {
	var taken float64
	if err := scrape(ctx, s.api, map[string]*float64{takenMetric: &taken}); err != nil {
		return 0, err
	}
	if waiting := acknowledged - int64(taken-s.takenBefore); waiting > 0 {
		return waiting, nil
	}
	return s.millrace.unstored(ctx, acknowledged)
}
