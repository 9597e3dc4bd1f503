package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// plainBroker is a broker with nothing behind it that could be asked.
type plainBroker struct{}

// prepare puts each device's name in its topic, since no token tells them apart.
func (plainBroker) prepare(_ context.Context, fleet *fleet, _ io.Writer) error {
	for _, d := range fleet.devices {
		d.topic = strings.Replace(d.topic, "/me/", "/"+d.name+"/", 1)
	}
	return nil
}

func (plainBroker) unstored(context.Context, int64) (int64, error) { return 0, nil }

func (plainBroker) verify(context.Context, *fleet) error { return nil }

// influxPeer is a broker from which something writes a point for each report to InfluxDB 1.x.
type influxPeer struct {
	plainBroker
	Influx
	writtenBefore int64
}

func (p *influxPeer) prepare(ctx context.Context, fleet *fleet, progress io.Writer) (err error) {
	if p.writtenBefore, err = p.pointsWritten(ctx); err != nil {
		return err
	}
	return p.plainBroker.prepare(ctx, fleet, progress)
}

// unstored reads a counter: polling with COUNT would slow the writes that are being timed.
func (p *influxPeer) unstored(ctx context.Context, acknowledged int64) (int64, error) {
	written, err := p.pointsWritten(ctx)
	return acknowledged - (written - p.writtenBefore), err
}

func (p *influxPeer) pointsWritten(ctx context.Context) (int64, error) {
	var variables map[string]json.RawMessage
	if err := p.get(ctx, "/debug/vars", &variables); err != nil {
		return 0, err
	}
	for name, raw := range variables {
		if strings.HasPrefix(name, "httpd:") {
			var statistic struct {
				Values struct{ PointsWrittenOK int64 }
			}
			err := json.Unmarshal(raw, &statistic)
			return statistic.Values.PointsWrittenOK, err
		}
	}
	return 0, fmt.Errorf("%s/debug/vars has no write statistics: is it InfluxDB 1.x?", p.URL)
}

func (p *influxPeer) verify(ctx context.Context, fleet *fleet) error {
	stored, err := p.count(ctx, fleet)
	if err != nil {
		return err
	}
	var sent int64
	for _, d := range fleet.devices {
		sent += d.sent
	}
	if stored != sent {
		return fmt.Errorf("%d reports were acknowledged, but measurement %q of %q holds %d: "+
			"each needs its device as a tag and its ts, in microseconds, as the time", sent, p.Measurement, p.Database, stored)
	}
	return nil
}

func (p *influxPeer) count(ctx context.Context, fleet *fleet) (stored int64, err error) {
	from, to := fleet.span()
	measurement := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(p.Measurement)
	// The pattern also finds seq where a JSON parser has prefixed it with its parent's name.
	query := fmt.Sprintf(`SELECT COUNT(/seq$/) FROM "%s" WHERE time >= %dms AND time < %dms`, measurement, from, to)
	var answer struct {
		Results [1]struct {
			Error  string
			Series [1]struct{ Values [1][]int64 }
		}
	}
	if err := p.get(ctx, "/query?"+url.Values{"db": {p.Database}, "q": {query}, "epoch": {"s"}}.Encode(), &answer); err != nil {
		return 0, err
	}
	if answer.Results[0].Error != "" {
		return 0, errors.New("InfluxDB: " + answer.Results[0].Error)
	}
	for column, count := range answer.Results[0].Series[0].Values[0] {
		if column > 0 { // the first is the time
			stored += count
		}
	}
	return stored, nil
}

func (p *influxPeer) get(ctx context.Context, path string, out any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(p.URL, "/")+path, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("InfluxDB answered %s with %s", request.URL.Path, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(out)
}
