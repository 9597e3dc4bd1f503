package bench

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

// Each question here is drawn at random, and knows its answer from the dataset.

const pageSize = 100

var (
	nameKey        = object{"type": "ENTITY_FIELD", "key": "name"}
	temperatureKey = object{"type": "TIME_SERIES", "key": "temperature"}
)

type devicePage struct {
	Data []struct {
		ID   entityID
		Name string
	}
	TotalElements int
	HasNext       bool
}

type entityPage struct {
	Data []struct {
		EntityID entityID
		Latest   struct {
			Fields struct{ Name struct{ Value string } } `json:"ENTITY_FIELD"`
			Series struct{ Temperature point }           `json:"TIME_SERIES"`
		}
	}
	TotalElements int
}

type point struct {
	Ts    int64
	Value float64 `json:",string"`
}

func (p point) is(hundredths float64) bool { return math.Abs(p.Value*100-hundredths) < 1e-4 }

// decoded makes the check of a question from that of its decoded answer.
func decoded[T any](check func(T) error) func([]byte) error {
	return func(text []byte) error {
		var answer T
		if err := json.Unmarshal(text, &answer); err != nil {
			return err
		}
		return check(answer)
	}
}

func anyOf[T any](choices []T) T { return choices[rand.IntN(len(choices))] }

func (data *dataset) latestValues() question {
	want := anyOf(data.reporting)
	path := "/api/plugins/telemetry/DEVICE/" + want.id + "/values/timeseries?keys=temperature,humidity"
	return question{path: path, check: decoded(func(got map[string][]point) error {
		for key, value := range map[string]int64{"temperature": want.temperature, "humidity": want.humidity} {
			if len(got[key]) != 1 || !got[key][0].is(float64(value)) {
				return fmt.Errorf("%s is %v, not %s", key, got[key], appendHundredths(nil, value))
			}
		}
		return nil
	})}
}

// averages covers the whole long series, in 50 to 700 buckets if it has as many points.
func (data *dataset) averages() question {
	perBucket := max(len(data.long)/(50+rand.IntN(651)), 1)
	want, interval := slices.Collect(slices.Chunk(data.long, perBucket)), int64(perBucket)*sampleMs
	path := fmt.Sprintf("/api/plugins/telemetry/DEVICE/%s/values/timeseries?keys=temperature&agg=AVG&orderBy=ASC&startTs=%d&endTs=%d&interval=%d",
		data.reporting[0].id, data.startMs, data.startMs+int64(len(data.long))*sampleMs, interval)
	return question{path: path, check: decoded(func(got struct{ Temperature []point }) error {
		if len(got.Temperature) != len(want) {
			return fmt.Errorf("%d buckets, not %d", len(got.Temperature), len(want))
		}
		for i, bucket := range got.Temperature {
			var sum int64
			for _, value := range want[i] {
				sum += value
			}
			if average := float64(sum) / float64(len(want[i])); !bucket.is(average) || (bucket.Ts-data.startMs)/interval != int64(i) {
				return fmt.Errorf("bucket %d is %v at %d, not %v", i, bucket.Value, bucket.Ts, average/100)
			}
		}
		return nil
	})}
}

func (data *dataset) plainPage() question { return pageQuestion("", data.byID) }

func (data *dataset) sortedPage() question {
	rows, order := inAnyDirection(slices.Clone(data.byName))
	return pageQuestion("&sortProperty=name&sortOrder="+order, rows)
}

// searchedPage looks for three digits, which occur anywhere in names.
func (data *dataset) searchedPage() question {
	name := anyOf(data.reporting).name
	text := name[len(name)-3:]
	return pageQuestion("&sortProperty=name&sortOrder=ASC&textSearch="+text, where(data.byName, func(r *row) bool { return strings.Contains(r.name, text) }))
}

func pageQuestion(parameters string, rows []*row) question {
	number, want := anyPage(rows)
	path := fmt.Sprintf("/api/tenant/devices?pageSize=%d&page=%d%s", pageSize, number, parameters)
	return question{path: path, check: decoded(func(got devicePage) error {
		if got.TotalElements != len(rows) || len(got.Data) != len(want) {
			return miscount(len(got.Data), got.TotalElements, want, rows)
		}
		for i, listed := range got.Data {
			if listed.ID.ID != want[i].id || listed.Name != want[i].name {
				return fmt.Errorf("row %d is %+v, not %+v", i, listed, *want[i])
			}
		}
		return nil
	})}
}

// entityQuery asks for the devices of a type that are at least as warm as one of them. sorted is in the order of sortKey.
func entityQuery(sorted []*row, sortKey object) question {
	least := anyOf(where(sorted, func(r *row) bool { return r.deviceType != "" }))
	rows, direction := inAnyDirection(where(sorted, func(r *row) bool { return r.deviceType == least.deviceType && r.temperature >= least.temperature }))
	number, want := anyPage(rows)
	body := object{
		"entityFilter": object{"type": "deviceType", "deviceTypes": []string{least.deviceType}},
		"keyFilters": []object{{"key": temperatureKey, "valueType": "NUMERIC", "predicate": object{
			"type": "NUMERIC", "operation": "GREATER", "value": object{"defaultValue": (float64(least.temperature) - 0.5) / 100},
		}}},
		"pageLink":     object{"pageSize": pageSize, "page": number, "sortOrder": object{"key": sortKey, "direction": direction}},
		"entityFields": []object{nameKey}, "latestValues": []object{temperatureKey},
	}
	return question{"/api/entitiesQuery/find", body, decoded(func(got entityPage) error {
		if got.TotalElements != len(rows) || len(got.Data) != len(want) {
			return miscount(len(got.Data), got.TotalElements, want, rows)
		}
		for i, found := range got.Data {
			if found.EntityID.ID != want[i].id || found.Latest.Fields.Name.Value != want[i].name || !found.Latest.Series.Temperature.is(float64(want[i].temperature)) {
				return fmt.Errorf("row %d of page %d is %+v, not %+v", i, number, found, *want[i])
			}
		}
		return nil
	})}
}

func miscount(onPage, total int, want, rows []*row) error {
	return fmt.Errorf("%d rows of %d, not %d of %d", onPage, total, len(want), len(rows))
}

func where(rows []*row, holds func(*row) bool) []*row {
	return slices.DeleteFunc(slices.Clone(rows), func(r *row) bool { return !holds(r) })
}

// inAnyDirection may reverse the rows in place.
func inAnyDirection(ascending []*row) (rows []*row, direction string) {
	if direction = anyOf([]string{"ASC", "DESC"}); direction == "DESC" {
		slices.Reverse(ascending)
	}
	return ascending, direction
}

func anyPage(rows []*row) (number int, page []*row) {
	number = rand.IntN(len(rows)) / pageSize
	return number, rows[number*pageSize : min((number+1)*pageSize, len(rows))]
}
