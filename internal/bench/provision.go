package bench

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"slices"

	"github.com/millrace/millrace/internal/client"
)

// benchName names the profile, its alarm type and the action. A run reuses those of an earlier one.
const benchName = "millrace-bench"

type object = map[string]any

type entityID struct {
	EntityType string `json:"entityType"`
	ID         string `json:"id"`
}

func (m *millrace) prepare(ctx context.Context, fleet *fleet, progress io.Writer) error {
	// Earlier work must not count towards this run.
	if err := awaitStored(ctx, m, 0, progress); err != nil {
		return err
	}
	var profile struct{ ID entityID }
	if err := m.findOrCreate(ctx, "/api/deviceProfile", newProfile(), &profile); err != nil {
		return err
	}
	if err := m.findOrCreate(ctx, "/api/action", newAction(), new(object)); err != nil {
		return err
	}
	fmt.Fprintf(progress, "provisioning %d devices under the profile %s\n", len(fleet.devices), benchName)
	if fleet.gateway != nil {
		if err := m.provision(ctx, fleet.gateway, profile.ID, true); err != nil {
			return err
		}
	}
	return forEach(ctx, len(fleet.devices), func(ctx context.Context, i int) error {
		return m.provision(ctx, fleet.devices[i], profile.ID, false)
	})
}

// findOrCreate reads the resource named benchName into out, posting fresh to path if there is none.
func (m *millrace) findOrCreate(ctx context.Context, path string, fresh object, out any) error {
	var page struct{ Data []json.RawMessage }
	if err := m.api.Get(ctx, path+"s?page=0&pageSize=100&textSearch="+benchName, &page); err != nil {
		return err
	}
	found := slices.IndexFunc(page.Data, func(raw json.RawMessage) bool {
		var resource struct{ Name string }
		return json.Unmarshal(raw, &resource) == nil && resource.Name == benchName
	})
	if found < 0 {
		return m.api.Post(ctx, path, fresh, out)
	}
	return json.Unmarshal(page.Data[found], out)
}

// provision gives d its id and token, creating it unless an earlier run has.
func (m *millrace) provision(ctx context.Context, d *device, profile entityID, gateway bool) error {
	var saved struct{ ID, DeviceProfileID entityID }
	err := m.api.Get(ctx, "/api/tenant/devices?deviceName="+url.QueryEscape(d.name), &saved)
	switch {
	case client.IsNotFound(err):
		d.token = rand.Text()
		fresh := object{"name": d.name, "deviceProfileId": profile, "additionalInfo": object{"gateway": gateway}}
		err = m.api.Post(ctx, "/api/device?accessToken="+d.token, fresh, &saved)
	case err == nil && saved.DeviceProfileID != profile:
		err = fmt.Errorf("a device named %s exists under another profile than %s: rename or delete it", d.name, benchName)
	case err == nil:
		var credentials struct{ CredentialsID string }
		err = m.api.Get(ctx, "/api/device/"+saved.ID.ID+"/credentials", &credentials)
		d.token = credentials.CredentialsID
	}
	d.id = saved.ID.ID
	return err
}

func newProfile() object {
	standard := object{"type": "DEFAULT"}
	return object{
		"name": benchName, "type": "DEFAULT", "transportType": "DEFAULT", "provisionType": "DISABLED",
		"description": "Devices that millrace bench simulates.",
		"profileData": object{
			"configuration": standard, "transportConfiguration": standard,
			"provisionConfiguration": object{"type": "DISABLED"},
			"alarms": []object{{
				"id": benchName, "alarmType": benchName,
				"createRules": object{"MAJOR": temperatureRule("GREATER", alarmAbove)},
				"clearRule":   temperatureRule("LESS", clearBelow),
			}},
		},
	}
}

func temperatureRule(operation string, threshold int) object {
	return object{"condition": object{
		"spec": object{"type": "SIMPLE"},
		"condition": []object{{
			"key": object{"type": "TIME_SERIES", "key": "temperature"}, "valueType": "NUMERIC",
			"predicate": object{"type": "NUMERIC", "operation": operation, "value": object{"defaultValue": threshold}},
		}},
	}}
}

func newAction() object {
	return object{
		"name": benchName, "alarmType": benchName, "on": "RAISED", "lifetimeMs": 5000,
		"rpc": object{"method": "overheated", "params": alarmTag},
	}
}
