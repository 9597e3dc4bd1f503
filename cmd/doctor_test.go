package cmd

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/fieldbus/fieldbustest"
)

// closedAddress is a loopback port that was the test's a moment ago.
func closedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	cable := fieldbustest.NewCable(t)
	cable.Plug()
	p := startProcess(t, nil)
	ports := writeConfig(t, "ports: [{name: siren, baud: 9600, path: "+cable.Path+"}]")
	expectOutput(t, millrace(t, nil, "doctor", "--data", p.data, "--config", ports), true, "ok    port siren", "GiB free", "same as at the last start")

	cable.Unplug()
	unused := filepath.Join(t.TempDir(), "not", "yet")
	expectOutput(t, millrace(t, nil, "doctor", "--data", unused, "--config", ports, "--http", p.HTTP, "--mqtt", "127.0.0.1:0"), false,
		"FAIL  port siren", "plug the adapter in", "FAIL  http", "ok    mqtt", "2 of 6")
	if _, err := os.Stat(unused); err == nil {
		t.Error("doctor has made the data folder")
	}
	expectOutput(t, millrace(t, nil, "ready", "--http", p.HTTP), true)
	p.stop()
	expectOutput(t, millrace(t, nil, "ready", "--http", p.HTTP), false)
}

func TestOtherStoresThanTheDataIsInAreRefused(t *testing.T) {
	t.Parallel()
	p := startProcess(t, nil, "--log-format", "json")
	pump := p.AddDevice("pump", "default")
	pump.Report(`{"rpm":1}`)
	p.stop()
	away := closedAddress(t)
	for flag, want := range map[string]string{
		"--influx=http://" + away:       "the readings so far are in the data folder",
		"--mongo=mongodb://" + away:     "the archived reports so far are in the data folder",
		"--postgres=postgres://" + away: "in SQLite, not in PostgreSQL",
	} {
		expectOutput(t, millrace(t, nil, "serve", "--data", p.data, flag), false, want)
		expectOutput(t, millrace(t, nil, "doctor", "--data", p.data, "--http=127.0.0.1:0", "--mqtt=127.0.0.1:0", flag), false, want)
	}
	p.start()
	pump.HasHistory("rpm", "1")
	p.stop()

	p.args = append(p.args, "--influx=http://"+away, "--change-stores")
	p.start()
	apptest.Eventually(t, "the log has the outage", func() bool { return strings.Contains(p.printed(), `"msg":"a server is down","server":"influx"`) })
	p.stop()
	expectOutput(t, millrace(t, nil, "serve", "--data", p.data), false, "in the InfluxDB bucket millrace")
}

func TestDashboardShowsMetricsThatExist(t *testing.T) {
	t.Parallel()
	dashboard, err := os.ReadFile("../docs/grafana-dashboard.json")
	if err != nil || !json.Valid(dashboard) {
		t.Fatalf("the dashboard is not JSON: %v", err)
	}
	p := startProcess(t, nil, "--redis", "redis://"+closedAddress(t))
	names := regexp.MustCompile(`millrace_\w+`).FindAllString(string(dashboard), -1)
	if p.Expect("GET /metrics", "", 200, names...); len(names) < 10 {
		t.Errorf("the dashboard has only %v", names)
	}
}
