package cmd

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/millrace/millrace/internal/app/apptest"
)

func login(p *process, email, password string, status int) {
	p.t.Helper()
	p.Expect("POST /api/auth/login", fmt.Sprintf(`{"username":%q,"password":%q}`, email, password), status)
}

func TestFirstStart(t *testing.T) {
	t.Parallel()
	p := startProcess(t, []string{"MILLRACE_SYSADMIN_PASSWORD=chosen by me"})
	generated := regexp.MustCompile(adminEmail + ` with the password (\S+)`).FindStringSubmatch(p.printed())[1]
	login(p, adminEmail, generated, 200)
	login(p, "sysadmin@millrace.local", "chosen by me", 200)
	p.Expect("GET /readyz", "", 200)
	if strings.Contains(p.printed(), "chosen by me") || strings.Contains(p.printed(), p.Key) {
		t.Error("a secret was printed")
	}
	if folder, err := os.Stat(p.data); err != nil || folder.Mode().Perm() != 0o700 && runtime.GOOS != "windows" {
		t.Errorf("the data folder: %v, %v", folder.Mode(), err)
	}
	expectOutput(t, millrace(t, nil, "serve", "--data", p.data), false, "another Millrace is using")
	expectOutput(t, millrace(t, nil, "serve", "--data", t.TempDir(), "--http", p.HTTP), false, "--http")

	expectOutput(t, millrace(t, []string{"MILLRACE_NEW_PASSWORD=a new one"}, "reset-password", "--data", p.data), true, adminEmail)
	login(p, adminEmail, generated, 401)
	p.stop()
	if p.start(); strings.Contains(p.printed(), "password") {
		t.Error("a later start printed a password")
	}
	login(p, adminEmail, "a new one", 200)
}

func TestDemoPlant(t *testing.T) {
	t.Parallel()
	p := startProcess(t, nil, "--demo")
	demo := *p.Server
	demo.Key = p.readFile(demoKeyFile)
	apptest.Eventually(t, "the alarm has come and gone", func() bool {
		return strings.Contains(demo.Send("GET /api/alarms?pageSize=5", "").Body, "CLEARED")
	})
	demo.Expect("GET /api/commands?pageSize=5", "", 200, `"state":"SENT"`)
	demo.Expect("GET /api/tenant/devices?pageSize=9", "", 200, `"type":"opticalFiber"`, `"type":"belt"`, `"type":"ambient"`)
	p.Expect("GET /api/tenant/devices?pageSize=9", "", 200, `"totalElements":0`)
	if failed := p.Traces("status=FAILED"); len(failed) > 0 {
		t.Errorf("the demo's reports fail: %v", failed)
	}
	p.stop()
}

func TestTraceAndBenchCommands(t *testing.T) {
	t.Parallel()
	p := startProcess(t, nil)
	p.AddProfile("kilns", "", apptest.Overheat)
	kiln := p.AddDevice("kiln", "kilns")
	hot, hostile := kiln.Report(`{"temperature":99}`), kiln.Report("\x1b[2J")
	expectOutput(t, p.client("trace", hot.TraceID), true, `{"temperature":99}`, "Overheat, CRITICAL", "DISPATCH_SERIALPORT")
	if output := expectOutput(t, p.client("trace", hostile.TraceID), true, "stopped_at_parse", `\x1b[2J`); strings.Contains(output, "\x1b") {
		t.Errorf("a device's bytes reach the terminal: %q", output)
	}
	expectOutput(t, p.client("trace", strings.Repeat("1", 32)), false, "no report has")
	expectOutput(t, millrace(t, nil, "trace", "--data", t.TempDir(), hot.TraceID), false, "MILLRACE_API_KEY")

	for _, load := range []string{"--in-flight=4", "--gateway"} {
		expectOutput(t, p.client("bench", "--mqtt", p.MQTT, "--devices", "20", "--reports", "3000", load), true, "3000 acknowledged and stored")
	}
	// The check can fail: this server acknowledges, and stores nothing.
	p.Switch("WRITE_INFLUX", "disable", `{"catchUp":false}`)
	expectOutput(t, p.client("bench", "--mqtt", p.MQTT, "--devices", "20", "--reports", "100"), false)
}

func parseConfig(t *testing.T, args ...string) (settings config, err error) {
	command := &cli.Command{Flags: serveFlags(), OnUsageError: pointToHelp, Action: func(_ context.Context, command *cli.Command) (err error) {
		settings, err = readConfig(command)
		return err
	}}
	return settings, command.Run(t.Context(), append([]string{"serve"}, args...))
}

func TestFlagThenVariableThenFile(t *testing.T) {
	path := writeConfig(t, "\uFEFF---\r\nhttp: file:1\r\nmqtt: file:2\r\narchive-every: 90s\r\ndemo: yes\r\ndata:\r\n")
	t.Setenv("MILLRACE_HTTP", "variable:1")
	t.Setenv("MILLRACE_MQTT", "variable:2")
	got, err := parseConfig(t, "--config", path, "--http", "flag:1")
	if err != nil || got.http != "flag:1" || got.mqtt != "variable:2" || got.ArchiveEvery != 90*time.Second || !got.demo || got.data != "./data" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBadConfigurationNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"http: :80\narchive_every: 1m":                 `line 2: unknown key "archive_every"`,
		"archive-every: 10":                            `archive-every is "10"`,
		"archive-every: 0s":                            "longer than zero",
		"max-nesting: -1":                              "from 1 to",
		"mqtt: [a, b]":                                 "mqtt takes one value",
		"http: a\nhttp: b":                             "already defined",
		"http: a\n---\nmqtt: b":                        "second document",
		"ports:\n  - {name: siren, path: x, bad: 960}": "line 2: field bad not found",
		"ports:\n  - {name: siren, path: x}":           "baud",
	} {
		if _, err := parseConfig(t, "--config", writeConfig(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v; want %s", text, err, want)
		}
	}
}
