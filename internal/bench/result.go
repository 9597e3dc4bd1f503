package bench

import (
	"fmt"
	"strings"
	"time"
)

// Result is what a run measured.
type Result struct {
	Devices     int   `json:"devices"`
	Connections int   `json:"connections"`
	InFlight    int   `json:"inFlight"`
	Reports     int64 `json:"reports"`
	// Seconds run from the first publish until all is stored.
	Seconds float64 `json:"seconds"`
	Rate    float64 `json:"reportsPerSecond"`
	// Verified is false for a broker with no store behind it, whose time ends at the last PUBACK.
	Verified bool    `json:"verified"`
	Puback   Latency `json:"puback"`
	// Alarm runs from a publish until the command of the alarm it raised reaches the device.
	Alarm Latency `json:"alarm,omitzero"`
	// AlarmsMissed counts the commands that never came.
	AlarmsMissed       int64   `json:"alarmsMissed,omitempty"`
	CPUMicrosPerReport float64 `json:"cpuMicrosPerReport,omitempty"`
	PeakMemoryMB       float64 `json:"peakMemoryMB,omitempty"`
}

// Latency sums up a distribution. In a paced run, latency counts from when a report was due.
type Latency struct {
	Samples int64   `json:"samples"`
	P50Ms   float64 `json:"p50Ms"`
	P99Ms   float64 `json:"p99Ms"`
	MaxMs   float64 `json:"maxMs"`
}

func newResult(traffic *load, elapsed time.Duration) Result {
	reports, alarm := traffic.acknowledged.Load(), traffic.alarmLatency.summary()
	return Result{
		Devices: traffic.Devices, Connections: traffic.connections(), InFlight: traffic.InFlight,
		Reports: reports, Seconds: elapsed.Seconds(), Rate: float64(reports) / elapsed.Seconds(),
		Verified: traffic.API != nil || traffic.Influx.URL != "",
		Puback:   traffic.ackLatency.summary(),
		Alarm:    alarm, AlarmsMissed: traffic.alarmsRaised.Load() - alarm.Samples,
	}
}

// String gives the summary for people, a line for each figure.
func (r Result) String() string {
	var text strings.Builder
	line := func(name, format string, args ...any) {
		fmt.Fprintf(&text, "%-9s%s\n", name, fmt.Sprintf(format, args...))
	}
	end := "acknowledged (storage not checked)"
	if r.Verified {
		end = "acknowledged and stored"
	}
	line("load", "%d devices on %d connections, %d in flight on each", r.Devices, r.Connections, r.InFlight)
	line("reports", "%d %s in %.2f s", r.Reports, end, r.Seconds)
	line("rate", "%.0f reports a second", r.Rate)
	line("PUBACK", "%v", r.Puback)
	if r.Alarm.Samples+r.AlarmsMissed > 0 {
		line("alarm", "%v (%d commands came, %d did not)", r.Alarm, r.Alarm.Samples, r.AlarmsMissed)
	}
	if r.PeakMemoryMB > 0 {
		line("CPU", "%.1f µs a report", r.CPUMicrosPerReport)
		line("memory", "%.0f MB at most", r.PeakMemoryMB)
	}
	return text.String()
}

func (l Latency) String() string {
	return fmt.Sprintf("p50 %.1f ms, p99 %.1f ms, max %.1f ms", l.P50Ms, l.P99Ms, l.MaxMs)
}
