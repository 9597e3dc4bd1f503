package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// devicesPerRequest is how many are imported, or listed, at a time.
	devicesPerRequest = 5000
	samplesPerMessage = 100
	// sampleMs is the time between two samples of a device's history.
	sampleMs = 1000
	// countedDevices is how many devices have their history counted.
	countedDevices = 100
)

// deviceTypes are dealt to the devices in turn.
var deviceTypes = []string{benchName + "-pump", benchName + "-fan"}

// row is a device as answers should show it.
type row struct {
	name, id, deviceType  string
	temperature, humidity int64 // in hundredths
}

// dataset is what a tenant has been filled with, and so what its answers must be.
type dataset struct {
	// byID and byName hold every device. Only the gateway has no deviceType, and no readings.
	byID, byName []*row
	reporting    []*row
	// long is the temperatures of reporting[0], every sampleMs from startMs on.
	long    []int64
	startMs int64
}

// fill creates the fleet's devices and their history, which ends before now.
func (s Subject) fill(ctx context.Context, devices *fleet, sizes QuerySizes) (*dataset, Figures, error) {
	start := time.Now()
	if err := s.createDevices(ctx, devices); err != nil {
		return nil, nil, err
	}
	created := time.Now()
	samples := sizes.samples()
	data := &dataset{startMs: created.UnixMilli() - int64(max(sizes.LongSeries, samples)+1)*sampleMs}
	devices.since = time.UnixMilli(data.startMs)
	if err := s.sendBatches(ctx, devices.gateway, data.history(devices.devices, sizes, s.say)); err != nil {
		return nil, nil, err
	}
	points := pointsPerReport * (sizes.LongSeries + samples*(sizes.Devices-1))
	figures := Figures{
		{Name: fmt.Sprintf("Importing %d devices", sizes.Devices), Value: created.Sub(start).Seconds(), Unit: "s"},
		{Name: fmt.Sprintf("Storing %d points", points), Value: time.Since(created).Seconds(), Unit: "s"},
	}
	if err := s.listDevices(ctx, devices, data); err != nil {
		return nil, nil, err
	}
	// The first device is left out, so that the first aggregate finds its series cold.
	counted := &fleet{since: devices.since}
	for range min(countedDevices, sizes.Devices) {
		counted.devices = append(counted.devices, devices.devices[1+rand.IntN(sizes.Devices-1)])
	}
	return data, figures, s.server().verify(ctx, counted)
}

func (s Subject) createDevices(ctx context.Context, devices *fleet) error {
	var present devicePage
	if err := s.API.Get(ctx, "/api/tenant/devices?pageSize=1&page=0", &present); err != nil {
		return err
	}
	if present.TotalElements > 0 {
		return errors.New("this tenant has devices, and the queries need one of their own: start a server on an empty --data folder")
	}
	if err := s.server().prepare(ctx, &fleet{gateway: devices.gateway}, io.Discard); err != nil {
		return err
	}
	done := 0
	for some := range slices.Chunk(devices.devices, devicesPerRequest) {
		file := []byte("name,type\n")
		for i, d := range some {
			file = fmt.Appendf(file, "%s,%s\n", d.name, typeOf(done+i))
		}
		var result struct{ Created int }
		if err := s.API.Upload(ctx, "/api/import/devices", file, &result); err != nil {
			return err
		}
		if result.Created != len(some) {
			return fmt.Errorf("an import of %d devices created %d", len(some), result.Created)
		}
		done += len(some)
		s.say("%d devices imported", done)
	}
	return nil
}

func typeOf(index int) string { return deviceTypes[index%len(deviceTypes)] }

// history gives messages, each valid until the next, that go round the devices as time passes.
func (data *dataset) history(devices []*device, sizes QuerySizes, say func(string, ...any)) iter.Seq[[]byte] {
	advance := func(d *device) {
		d.advance((data.startMs+d.sent*sampleMs)*1000, 0)
		if d == devices[0] {
			data.long = append(data.long, d.temperature)
		}
	}
	return func(yield func([]byte) bool) {
		var message []byte
		send := func(some []*device, samples int) bool {
			for sent := 0; sent < samples; sent += samplesPerMessage {
				for i := range some {
					if message = appendBatch(message[:0], some[i:i+1], min(samplesPerMessage, samples-sent), advance); !yield(message) {
						return false
					}
				}
				if len(some) > 1 {
					say("%d of %d samples of each device sent", min(sent+samplesPerMessage, samples), samples)
				}
			}
			return true
		}
		say("sending the history")
		_ = send(devices[:1], sizes.LongSeries) && send(devices[1:], sizes.samples())
	}
}

// listDevices learns the ids, and makes the rows from the devices' last readings.
func (s Subject) listDevices(ctx context.Context, devices *fleet, data *dataset) error {
	ids := map[string]string{}
	for number, more := 0, true; more; number++ {
		var page devicePage
		if err := s.API.Get(ctx, fmt.Sprintf("/api/tenant/devices?pageSize=%d&page=%d", devicesPerRequest, number), &page); err != nil {
			return err
		}
		for _, listed := range page.Data {
			ids[listed.Name] = listed.ID.ID
		}
		more = page.HasNext
	}
	for i, d := range devices.devices {
		if d.id = ids[d.name]; d.id == "" {
			return fmt.Errorf("%s was imported, but is not listed", d.name)
		}
		data.reporting = append(data.reporting, &row{d.name, d.id, typeOf(i), d.temperature, d.humidity})
	}
	all := append([]*row{{name: devices.gateway.name, id: devices.gateway.id}}, data.reporting...)
	data.byID, data.byName = slices.SortedFunc(slices.Values(all), compareIDs), slices.SortedFunc(slices.Values(all), compareNames)
	return nil
}

func compareIDs(a, b *row) int { return cmp.Compare(a.id, b.id) }

func compareNames(a, b *row) int { return cmp.Compare(a.name, b.name) }

func compareTemperatures(a, b *row) int {
	return cmp.Or(cmp.Compare(a.temperature, b.temperature), compareIDs(a, b))
}
