package bench_test

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/bench"
	"github.com/millrace/millrace/internal/client"
	"github.com/millrace/millrace/internal/model"
)

func TestEveryReportIsDistinctAndCounted(t *testing.T) {
	for name, options := range map[string]bench.Options{
		"a connection each": {Devices: 7, Reports: 1000},
		"one in flight":     {Devices: 7, InFlight: 1, Reports: 100},
		"gateway":           {Devices: 2, Gateway: true, Reports: 1000},
		"fewer than all":    {Devices: 7, Reports: 3},
		"for a while":       {Devices: 3, Duration: 50 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			server := newServer(t)
			options.MQTT, options.PIDs = server.mqtt, []int32{int32(os.Getpid())}
			options.Influx = bench.Influx{URL: server.url, Database: "plant", Measurement: "reports"}
			var out strings.Builder
			result, err := bench.Run(t.Context(), options, io.Discard, &out)
			if err != nil {
				t.Fatal(err)
			}
			if options.Reports > 0 && result.Reports != options.Reports || result.Reports != server.count() {
				t.Errorf("%d reports, %d distinct at the broker; want %d", result.Reports, server.count(), options.Reports)
			}
			if result.Puback.Samples != result.Reports || result.PeakMemoryMB < 1 || !strings.Contains(out.String(), "and stored in") {
				t.Errorf("result %+v, printed as\n%s", result, &out)
			}
		})
	}
}

func TestPacedRunsTimeAlarmsAndReuseDevices(t *testing.T) {
	server := newServer(t)
	for _, gateway := range []bool{false, true} {
		options := bench.Options{
			MQTT: server.mqtt, API: client.New(server.url, "key"),
			Devices: 4, Gateway: gateway, Rate: 400, Duration: 300 * time.Millisecond,
		}
		result, err := bench.Run(t.Context(), options, io.Discard, io.Discard)
		if err != nil {
			t.Fatal(err)
		}
		// Each device raises the alarm with its second report, and again 200 ms later.
		if result.Reports != 120 || result.Alarm.Samples != 8 || result.AlarmsMissed != 0 {
			t.Errorf("gateway %t: %+v; want 120 reports and 8 alarms", gateway, result)
		}
		if result.Seconds < 0.29 || result.PeakMemoryMB != 42 {
			t.Errorf("gateway %t: %+v; want it to keep its pace, and the 42 MB of /metrics", gateway, result)
		}
	}
	if server.created != 7 {
		t.Errorf("two runs created %d things; want a profile, an action, four devices and a gateway", server.created)
	}
}

func TestLostReportFailsTheRun(t *testing.T) {
	server := newServer(t)
	server.loseSeq = 5
	for want, options := range map[string]bench.Options{
		"10 reports of millrace-bench-0001 were acknowledged, but 9 values": {API: client.New(server.url, "key")},
		"holds 9": {Influx: bench.Influx{URL: server.url, Database: "plant", Measurement: "reports"}},
	} {
		server.forget()
		options.MQTT, options.Devices, options.Reports = server.mqtt, 1, 10
		if _, err := bench.Run(t.Context(), options, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Run() = %v; want %q", err, want)
		}
	}
}

func TestRunEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	options := bench.Options{MQTT: newServer(t).mqtt, Devices: 100, Rate: 1, Duration: time.Hour}
	if _, err := bench.Run(ctx, options, io.Discard, io.Discard); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Run() = %v; want the context's error", err)
	}
}

func TestWrongPortIsAnError(t *testing.T) {
	options := bench.Options{MQTT: listenAndAnswer(t, "HTTP/1.1 400 Bad Request"), Devices: 1}
	if _, err := bench.Run(t.Context(), options, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), options.MQTT) {
		t.Errorf("Run() = %v; want an error that names the address", err)
	}
}

func TestBadOptions(t *testing.T) {
	for _, options := range []bench.Options{
		{Devices: -1}, {InFlight: 70_000}, {Reports: 1, Duration: time.Second}, {Influx: bench.Influx{URL: "x"}},
	} {
		if _, err := bench.Run(t.Context(), options, io.Discard, io.Discard); !errors.Is(err, model.ErrInvalid) {
			t.Errorf("Run(%+v) = %v; want ErrInvalid", options, err)
		}
	}
}
