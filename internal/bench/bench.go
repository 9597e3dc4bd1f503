// Package bench loads a server with MQTT reports and times them from the first
// publish until the last is stored. It drives Millrace, directly or behind
// an outside broker, or a plain broker. Its further parts time Millrace's
// queries, connections, calls and gateway batches against their targets.
package bench

import (
	"context"
	"fmt"
	"io"
	"time"
)

// stallLimit is how long a run waits for a server that makes no progress.
const stallLimit = 30 * time.Second

// server is the system under load.
type server interface {
	// prepare gives each device of the fleet what it needs to report.
	prepare(ctx context.Context, fleet *fleet, progress io.Writer) error
	// unstored tells, cheaply, about how many of the acknowledged reports are not stored yet.
	unstored(ctx context.Context, acknowledged int64) (int64, error)
	// verify counts what is stored, and fails unless that is all the fleet sent.
	verify(ctx context.Context, fleet *fleet) error
}

// Run does one run, shows its course on progress and writes its summary to out.
// It fails if a report that was acknowledged is not stored.
func Run(ctx context.Context, options Options, progress, out io.Writer) (Result, error) {
	if err := options.validate(); err != nil {
		return Result{}, err
	}
	options.applyDefaults()
	target, devices := newServer(options), newFleet(options)
	if err := target.prepare(ctx, devices, progress); err != nil {
		return Result{}, fmt.Errorf("prepare the run: %w", err)
	}
	traffic, err := connect(ctx, options, devices)
	if err != nil {
		return Result{}, err
	}
	defer traffic.disconnect()
	result, err := measure(ctx, traffic, target, progress)
	if err != nil {
		return Result{}, err
	}
	if result.Verified {
		fmt.Fprintln(progress, "counting what is stored")
		if err := target.verify(ctx, devices); err != nil {
			return Result{}, fmt.Errorf("check what is stored: %w", err)
		}
	}
	_, err = io.WriteString(out, result.String())
	return result, err
}

func newServer(options Options) server {
	switch {
	case options.Outside:
		return &subscriber{millrace: millrace{api: options.API}}
	case options.API != nil:
		return &millrace{api: options.API}
	case options.Influx.URL != "":
		return &influxPeer{Influx: options.Influx}
	default:
		return plainBroker{}
	}
}

// measure is the timed span.
func measure(ctx context.Context, traffic *load, target server, progress io.Writer) (Result, error) {
	meter, err := startMeter(ctx, newGauge(traffic.Options))
	if err != nil {
		return Result{}, err
	}
	defer meter.stop()
	if err := traffic.run(ctx, progress); err != nil {
		return Result{}, err
	}
	reports := traffic.acknowledged.Load()
	if err := awaitStored(ctx, target, reports, progress); err != nil {
		return Result{}, fmt.Errorf("wait until all is stored: %w", err)
	}
	result := newResult(traffic, time.Since(traffic.start))
	used, err := meter.total(ctx)
	result.CPUMicrosPerReport = used.cpuSeconds * 1e6 / float64(max(reports, 1))
	result.PeakMemoryMB = used.residentBytes / 1e6
	return result, err
}

// awaitStored asks seldom while much remains and often near the end, so that
// it neither slows the server nor adds to its time.
func awaitStored(ctx context.Context, target server, acknowledged int64, progress io.Writer) error {
	const shortest, longest, perReport = 5 * time.Millisecond, 250 * time.Millisecond, time.Microsecond
	stall, shown := newStallWatch(), time.Now()
	for {
		remaining, err := target.unstored(ctx, acknowledged)
		if err != nil || remaining <= 0 {
			return err
		}
		if stall.stalled(remaining) {
			return fmt.Errorf("%d reports are not stored, and none was in the last %v", remaining, stallLimit)
		}
		if time.Since(shown) >= progressEvery {
			fmt.Fprintf(progress, "waiting for %d reports to be stored\n", remaining)
			shown = time.Now()
		}
		if err := pause(ctx, min(shortest+time.Duration(remaining)*perReport, longest)); err != nil {
			return err
		}
	}
}

// stallWatch notices a count that has stopped moving.
type stallWatch struct {
	count int64
	moved time.Time
}

func newStallWatch() *stallWatch { return &stallWatch{moved: time.Now()} }

func (w *stallWatch) stalled(count int64) bool {
	if count != w.count {
		w.count, w.moved = count, time.Now()
	}
	return time.Since(w.moved) > stallLimit
}
