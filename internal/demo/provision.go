package demo

import (
	"context"
	"fmt"
	"net/url"

	"github.com/millrace/millrace/internal/client"
)

// A profile's name is also the last level of its plant topic.
const (
	fibreProfile   = "opticalFiber"
	beltProfile    = "belt"
	ambientProfile = "ambient"

	gatewayName = "GATEWAY-01"
	fibreName   = "FO-01"
	beltName    = "BELT-01"
	ambientName = "AMBIENT-01"

	overheatAlarm = "Belt overheat"
)

type object = map[string]any

var (
	profiles = []object{
		profile(fibreProfile),
		profile(ambientProfile),
		profile(beltProfile, object{
			"id":          "belt-overheat",
			"alarmType":   overheatAlarm,
			"createRules": object{"CRITICAL": temperatureRule("GREATER", raiseAbove)},
			"clearRule":   temperatureRule("LESS", clearBelow),
		}),
	}
	actions = []object{
		action("Stop the belt", "RAISED", methodStop),
		action("Restart the belt", "CLEARED", methodStart),
	}
	devices = []object{
		{"name": gatewayName, "label": "Fibre interrogator", "additionalInfo": object{"gateway": true}},
		{"name": fibreName, "label": "Fibre along the belt", "type": fibreProfile},
		{"name": beltName, "label": "Conveyor belt", "type": beltProfile},
		{"name": ambientName, "label": "Hall air", "type": ambientProfile},
	}
)

func profile(name string, alarms ...object) object {
	return object{"name": name, "type": "DEFAULT", "transportType": "DEFAULT", "profileData": object{
		"configuration":          object{"type": "DEFAULT"},
		"transportConfiguration": object{"type": "DEFAULT"},
		"alarms":                 alarms,
	}}
}

func temperatureRule(operation string, threshold float64) object {
	return object{"alarmDetails": "The drive is at ${temperature} °C", "condition": object{
		"spec": object{"type": "SIMPLE"},
		"condition": []object{{
			"key":       object{"type": "TIME_SERIES", "key": "temperature"},
			"valueType": "NUMERIC",
			"predicate": object{"type": "NUMERIC", "operation": operation, "value": object{"defaultValue": threshold}},
		}},
	}}
}

func action(name, on, method string) object {
	return object{"name": name, "alarmType": overheatAlarm, "on": on, "rpc": object{"method": method, "params": object{}}}
}

// provision creates what is missing, by name, so a user's edits outlast a
// restart. It returns the devices' access tokens by name.
func provision(ctx context.Context, api *client.Client) (map[string]string, error) {
	if err := createMissing(ctx, api, "/api/deviceProfile", profiles); err != nil {
		return nil, err
	}
	if err := createMissing(ctx, api, "/api/action", actions); err != nil {
		return nil, err
	}
	tokens := map[string]string{}
	for _, device := range devices {
		name := nameOf(device)
		token, err := provisionDevice(ctx, api, device)
		if err != nil {
			return nil, fmt.Errorf("device %s: %w", name, err)
		}
		tokens[name] = token
	}
	return tokens, nil
}

func nameOf(entity object) string { return fmt.Sprint(entity["name"]) }

// createMissing is for entities that are saved at path and listed at its plural.
func createMissing(ctx context.Context, api *client.Client, path string, wanted []object) error {
	existing, err := listNames(ctx, api, path+"s")
	if err != nil {
		return err
	}
	for _, entity := range wanted {
		if existing[nameOf(entity)] {
			continue
		}
		if err := api.Post(ctx, path, entity, nil); err != nil {
			return fmt.Errorf("create %q: %w", nameOf(entity), err)
		}
	}
	return nil
}

func listNames(ctx context.Context, api *client.Client, path string) (map[string]bool, error) {
	names := map[string]bool{}
	for number := 0; ; number++ {
		var page struct {
			Data    []object `json:"data"`
			HasNext bool     `json:"hasNext"`
		}
		if err := api.Get(ctx, fmt.Sprintf("%s?pageSize=100&page=%d", path, number), &page); err != nil {
			return nil, err
		}
		for _, entity := range page.Data {
			names[nameOf(entity)] = true
		}
		if !page.HasNext {
			return names, nil
		}
	}
}

func provisionDevice(ctx context.Context, api *client.Client, device object) (token string, err error) {
	var saved struct {
		ID struct {
			ID string `json:"id"`
		} `json:"id"`
	}
	err = api.Get(ctx, "/api/tenant/devices?deviceName="+url.QueryEscape(nameOf(device)), &saved)
	if client.IsNotFound(err) {
		err = api.Post(ctx, "/api/device", device, &saved)
	}
	if err != nil {
		return "", err
	}
	var credentials struct {
		Token string `json:"credentialsId"`
	}
	err = api.Get(ctx, "/api/device/"+url.PathEscape(saved.ID.ID)+"/credentials", &credentials)
	return credentials.Token, err
}
