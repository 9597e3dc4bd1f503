package bench

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/millrace/millrace/internal/client"
)

// archiveNode runs on a schedule, so what it owes is no part of a report's being stored.
const archiveNode = "ARCHIVE_MONGO"

// millrace is a Millrace server, reached through its REST API.
type millrace struct {
	api *client.Client
}

// unstored counts reports that are not yet traced, and those that a storing stage still owes.
func (m *millrace) unstored(ctx context.Context, _ int64) (remaining int64, err error) {
	var state struct {
		Workflows []struct {
			Code, Status string
			Backlog      int64
			Nodes        []struct {
				Code    string
				Enabled bool
				Owed    int64
			}
		}
	}
	if err := m.api.Get(ctx, "/workflow/runtime/state", &state); err != nil {
		return 0, err
	}
	for _, workflow := range state.Workflows {
		if workflow.Status == "STOPPED" {
			return 0, fmt.Errorf("workflow %s is stopped: start it with POST /workflow/runtime/start/%[1]s", workflow.Code)
		}
		remaining = max(remaining, workflow.Backlog)
		for _, node := range workflow.Nodes {
			if node.Code == archiveNode {
				continue
			}
			if node.Owed > 0 && !node.Enabled {
				return 0, fmt.Errorf("%s is off and owes %d reports: enable it", node.Code, node.Owed)
			}
			remaining = max(remaining, node.Owed)
		}
	}
	return remaining, nil
}

func (m *millrace) verify(ctx context.Context, fleet *fleet) error {
	from, to := fleet.span()
	return forEach(ctx, len(fleet.devices), func(ctx context.Context, i int) error {
		return m.verifyDevice(ctx, fleet.devices[i], from, to)
	})
}

func (m *millrace) verifyDevice(ctx context.Context, d *device, from, to int64) error {
	var series map[string][]struct{ Value json.Number }
	path := fmt.Sprintf("/api/plugins/telemetry/DEVICE/%s/values/timeseries"+
		"?keys=temperature,humidity,seq&agg=COUNT&startTs=%d&endTs=%d&interval=%d", d.id, from, to, to-from)
	if err := m.api.Get(ctx, path, &series); err != nil {
		return err
	}
	for _, key := range []string{"temperature", "humidity", "seq"} {
		var stored int64
		for _, bucket := range series[key] {
			count, err := bucket.Value.Int64()
			if err != nil {
				return fmt.Errorf("count of %s of %s: %w", key, d.name, err)
			}
			stored += count
		}
		if stored != d.sent {
			return fmt.Errorf("%d reports of %s were acknowledged, but %d values of %s are stored", d.sent, d.name, stored, key)
		}
	}
	return nil
}
