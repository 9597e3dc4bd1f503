package bench

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/millrace/millrace/internal/client"
)

const sampleEvery = 250 * time.Millisecond

type usage struct {
	cpuSeconds, residentBytes float64
}

// gauge reads what the server has used so far.
type gauge func(ctx context.Context) (usage, error)

func newGauge(options Options) gauge {
	return func(ctx context.Context) (usage, error) {
		if options.API != nil && len(options.PIDs) == 0 {
			return readMetrics(ctx, options.API)
		}
		return readProcesses(ctx, options.PIDs)
	}
}

func readMetrics(ctx context.Context, api *client.Client) (used usage, err error) {
	err = scrape(ctx, api, map[string]*float64{"process_cpu_seconds_total": &used.cpuSeconds, "process_resident_memory_bytes": &used.residentBytes})
	return used, err
}

// scrape reads the wanted series, each given by its name and labels, from /metrics.
func scrape(ctx context.Context, api *client.Client, wanted map[string]*float64) (err error) {
	var page []byte
	if err := api.Get(ctx, "/metrics", &page); err != nil {
		return err
	}
	for line := range strings.Lines(string(page)) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), " "); wanted[name] != nil {
			if *wanted[name], err = strconv.ParseFloat(value, 64); err != nil {
				return fmt.Errorf("read /metrics: %w", err)
			}
		}
	}
	return nil
}

func readProcesses(ctx context.Context, pids []int32) (sum usage, err error) {
	for _, pid := range pids {
		running := &process.Process{Pid: pid}
		times, err := running.TimesWithContext(ctx)
		if err != nil {
			return usage{}, fmt.Errorf("read CPU time of process %d: %w", pid, err)
		}
		memory, err := running.MemoryInfoWithContext(ctx)
		if err != nil {
			return usage{}, fmt.Errorf("read memory of process %d: %w", pid, err)
		}
		sum.cpuSeconds += times.User + times.System
		sum.residentBytes += float64(memory.RSS)
	}
	return sum, nil
}

// meter follows a gauge through a run.
type meter struct {
	read  gauge
	first usage
	peak  float64
	// stop ends the sampling, and may be called again.
	stop func()
}

func startMeter(ctx context.Context, read gauge) (*meter, error) {
	first, err := read(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var sampling sync.WaitGroup
	m := &meter{read: read, first: first, peak: first.residentBytes, stop: func() { cancel(); sampling.Wait() }}
	sampling.Go(func() { m.sample(ctx) })
	return m, nil
}

func (m *meter) sample(ctx context.Context) {
	for ticks := time.Tick(sampleEvery); ; {
		select {
		case <-ticks:
			// A gauge that stays broken fails in total.
			if now, err := m.read(ctx); err == nil {
				m.peak = max(m.peak, now.residentBytes)
			}
		case <-ctx.Done():
			return
		}
	}
}

// total gives the CPU time since the start and the most memory seen.
func (m *meter) total(ctx context.Context) (usage, error) {
	m.stop()
	last, err := m.read(ctx)
	return usage{last.cpuSeconds - m.first.cpuSeconds, max(m.peak, last.residentBytes)}, err
}
