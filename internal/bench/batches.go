package bench

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"
)

// batchesInFlight is how many messages a gateway leaves unacknowledged.
const batchesInFlight = 128

// Batches sends the same number of reports from devices with a connection each,
// and from one gateway that puts a report of each of batch devices in a message.
func (s Subject) Batches(ctx context.Context, devices, reports, batch int) (Figures, error) {
	rounds := max(reports/devices, 1)
	singles, err := Run(ctx, Options{MQTT: s.MQTT, API: s.API, Devices: devices, Reports: int64(rounds * devices)}, s.Progress, io.Discard)
	if err != nil {
		return nil, err
	}
	behind := newFleet(Options{Devices: devices, Gateway: true})
	if err := s.server().prepare(ctx, behind, s.Progress); err != nil {
		return nil, err
	}
	behind.since = time.Now()
	if err := s.sendBatches(ctx, behind.gateway, liveBatches(behind.devices, rounds, batch)); err != nil {
		return nil, err
	}
	rate := float64(rounds*devices) / time.Since(behind.since).Seconds()
	if err := s.server().verify(ctx, behind); err != nil {
		return nil, fmt.Errorf("check what is stored: %w", err)
	}
	return Figures{
		{Name: fmt.Sprintf("%d single devices, until stored", devices), Value: singles.Rate * pointsPerReport, Unit: "points/s"},
		{Name: fmt.Sprintf("One gateway, %d devices a message, until stored", min(batch, devices)), Value: rate * pointsPerReport, Unit: "points/s"},
		{Name: "Gateway batches against single devices", Value: rate / singles.Rate, Unit: "×", AtLeast: 1},
	}, nil
}

// liveBatches gives messages that are valid until the next.
func liveBatches(devices []*device, rounds, batch int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var message []byte
		for range rounds {
			for some := range slices.Chunk(devices, batch) {
				now := time.Now().UnixMicro()
				if message = appendBatch(message[:0], some, 1, func(d *device) { d.advance(now, 0) }); !yield(message) {
					return
				}
			}
		}
	}
}

// appendBatch writes a gateway's message with some samples of each device, calling advance before each.
func appendBatch(message []byte, devices []*device, samples int, advance func(*device)) []byte {
	message = append(message, '{')
	for _, d := range devices {
		message = append(append(append(message, '"'), d.name...), `":[`...)
		for range samples {
			advance(d)
			message = append(d.appendTelemetry(message), ',')
		}
		message = append(message[:len(message)-1], "],"...)
	}
	return append(message[:len(message)-1], '}')
}

// sendBatches returns once all the messages are stored.
func (s Subject) sendBatches(ctx context.Context, gateway *device, messages iter.Seq[[]byte]) error {
	link, err := dial(ctx, s.MQTT, login{token: gateway.token})
	if err != nil {
		return fmt.Errorf("connect %s to MQTT at %s: %w", gateway.name, s.MQTT, err)
	}
	defer link.disconnect()
	defer context.AfterFunc(ctx, link.disconnect)()
	if err := publishAll(link, messages); err != nil {
		return fmt.Errorf("publish to %s: %w", s.MQTT, cmp.Or(ctx.Err(), err))
	}
	return awaitStored(ctx, s.server(), 0, s.Progress)
}

// publishAll counts PUBACKs, which MQTT sends in order.
func publishAll(link *session, messages iter.Seq[[]byte]) error {
	var sent, acknowledged int
	drainTo := func(inFlight int) (err error) {
		for ; err == nil && sent-acknowledged > inFlight; acknowledged++ {
			_ = link.SetDeadline(time.Now().Add(stallLimit)) // a closed socket fails the read too
			_, err = link.await(packetPuback)
		}
		return err
	}
	_ = link.SetDeadline(time.Now().Add(stallLimit))
	var body, out []byte
	for message := range messages {
		body = append(appendPublishHead(body[:0], batchTopic, uint16(sent%batchesInFlight+1)), message...)
		out = appendPacket(out[:0], packet{packetPublishQoS1, body})
		if _, err := link.Write(out); err != nil {
			return err
		}
		sent++
		if err := drainTo(batchesInFlight - 1); err != nil {
			return err
		}
	}
	return drainTo(0)
}
