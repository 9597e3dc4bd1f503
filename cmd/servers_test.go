package cmd

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/servertest"
	"github.com/millrace/millrace/runtime"
)

var storeNames = []string{servertest.Postgres, servertest.Influx, servertest.Redis, servertest.Mongo}

// nodeOf has the node that each server can hold up.
var nodeOf = map[string]string{servertest.Influx: runtime.WriteSeries, servertest.Redis: runtime.WriteLatest, servertest.Mongo: runtime.Archive}

// site is a Millrace on real servers, each behind a proxy. A server's name is also its flag.
type site struct {
	*process
	servers map[string]*servertest.Server
	proxies map[string]*servertest.Proxy
}

func startSite(t *testing.T, names []string, args ...string) *site {
	t.Parallel()
	s := &site{servers: map[string]*servertest.Server{}, proxies: map[string]*servertest.Proxy{}}
	for _, name := range names {
		s.servers[name] = servertest.Start(t, name)
		s.proxies[name] = servertest.NewProxy(t, s.servers[name].Address)
		args = append(args, "--"+name, s.servers[name].URL(s.proxies[name].Address))
	}
	s.process = startProcess(t, nil, args...)
	return s
}

func (p *process) crashAndStart() {
	p.t.Helper()
	p.kill()
	p.start()
}

func TestBurstIntoASlowInfluxDB(t *testing.T) {
	s := startSite(t, storeNames)
	s.proxies[servertest.Influx].Delay(300 * time.Millisecond)
	apptest.BurstIsStoredOnce(s.Server)
}

func TestInfluxDBOutageAcrossARestart(t *testing.T) {
	s := startSite(t, storeNames)
	influx := s.servers[servertest.Influx]
	apptest.OutageIsCaughtUp(s.Server, apptest.Outage{Begin: influx.Kill, Restart: s.crashAndStart, End: influx.Start})
}

func TestTypesAndRepeatsOnEachMixOfStores(t *testing.T) {
	t.Parallel()
	for _, names := range [][]string{storeNames, storeNames[:2], storeNames[1:3], storeNames[3:]} {
		t.Run(strings.Join(names, " "), func(t *testing.T) {
			s := startSite(t, names)
			apptest.KeyMayChangeType(s.Server)
			apptest.RepeatCausesNothingNew(s.Server)
		})
	}
}

func TestEachServerStopsUnderLoadWhileMillraceIsKilled(t *testing.T) {
	s := startSite(t, storeNames, "--archive-every", "300ms")
	f := newFleet(s.process)
	for _, name := range storeNames {
		server := s.servers[name]
		f.underLoad(2000, server.Kill)
		// Known devices are acknowledged whichever server is down.
		f.underLoad(3000, func() {
			if node := nodeOf[name]; node != "" {
				apptest.Eventually(t, name+" shows as down, and owing", func() bool { return s.Node(node).Error != nil && s.Node(node).Owed > 0 })
			}
			s.kill()
		})
		if name == servertest.Postgres {
			server.Start() // Millrace cannot start without it
			s.start()
			continue
		}
		s.start()
		f.underLoad(1000, server.Start)
		f.underLoad(1000, func() {})
	}
	apptest.Eventually(t, "the archive works again", func() bool { return s.Send("POST /workflow/archive/run", "").Status == 200 })
	reports, alarms := f.checkLedger()
	t.Logf("%d reports and %d alarms", reports, alarms)

	// The API reads latest values from the data folder, so Redis is asked itself.
	client := redis.NewClient(&redis.Options{Addr: s.servers[servertest.Redis].Address})
	defer client.Close()
	for _, sensor := range f.sensors {
		want := string(sensor.Latest("seq").Value)
		apptest.Eventually(t, "Redis has "+want+" for "+sensor.Name, func() bool {
			return strings.HasPrefix(client.HGet(t.Context(), "millrace:latest:{"+sensor.ID+"}", "seq").Val(), `{"value":`+want+",")
		})
	}
	for _, folder := range []string{databaseFile, "series", "archive"} {
		if _, err := os.Stat(filepath.Join(s.data, folder)); err == nil {
			t.Errorf("the embedded %s was used", folder)
		}
	}
	s.stop()
}

func TestTheRestGoesOnWhileAServerHangs(t *testing.T) {
	s := startSite(t, storeNames, "--archive-every", "300ms")
	s.AddProfile("kilns", `{"limitMs":0}`, apptest.Overheat)
	kiln, reports := s.AddDevice("kiln", "kilns"), 0
	for _, name := range storeNames[1:] {
		s.proxies[name].Hang()
		for _, when := range []string{"later", "at start-up"} {
			kiln.Connect()
			trace := kiln.Report(`{"temperature":99}`, `{"temperature":20}`)
			if reports += 2; len(kiln.Alarms()) != reports/2 || trace.Text == nil {
				t.Fatalf("with %s hanging %s: %d alarms after %d reports, and the payload %v", name, when, len(kiln.Alarms()), reports, trace.Text)
			}
			apptest.Eventually(t, name+" shows as down", func() bool { return s.Node(nodeOf[name]).Error != nil })
			s.Expect("GET /metrics", "", 200, "millrace_server_up")
			s.stop()
			s.start()
		}
		s.proxies[name].Cut()
		s.proxies[name].Resume()
		s.AwaitStored()
		apptest.Eventually(t, name+" has caught up", func() bool { return s.Node(nodeOf[name]).Error == nil && s.Node(nodeOf[name]).Owed == 0 })
	}
	kiln.HasHistory("temperature", strings.TrimSpace(strings.Repeat("99 20 ", reports/2)))
}

func TestLanesGoOnWhenPostgreSQLIsBack(t *testing.T) {
	s := startSite(t, storeNames[:1])
	f := newFleet(s.process)
	server, proxy := s.servers[servertest.Postgres], s.proxies[servertest.Postgres]
	s.State()
	f.underLoad(1000, server.Kill)
	f.underLoad(1000, func() {
		apptest.Eventually(t, "the state shows the outage", func() bool { return s.State().Error != nil && s.State().Backlog > 0 })
		server.Start()
	})
	for range 10 {
		f.underLoad(1000, proxy.Cut)
	}
	apptest.Eventually(t, "calls work again", func() bool { return s.Send("GET /api/alarms?pageSize=1", "").Status == 200 })
	f.checkLedger()
}

func TestPointThatInfluxDBRefusesIsTracedAndBlocksNothing(t *testing.T) {
	s := startSite(t, storeNames[1:2])
	pump := s.AddDevice("pump", "default")
	pump.Report(`{"rpm":1}`)
	s.AwaitStored()
	influx := apptest.Server{T: t, HTTP: s.servers[servertest.Influx].Address}
	influx.Expect("POST /query?q=ALTER+RETENTION+POLICY+autogen+ON+millrace+DURATION+1d+SHARD+DURATION+1h", "", 200)

	s.Expect("POST /workflow/runtime/stop/device_report", "", 200)
	pump.Publish(payload.TopicTelemetry, `{"rpm":2}`, apptest.At(time.Now().AddDate(0, -2, 0).UnixMilli(), `"rpm":0`), `{"rpm":3}`)
	s.Expect("POST /workflow/runtime/start/device_report", "", 200)
	s.AwaitStored()
	pump.HasHistory("rpm", "1 2 3")
	s.Trace(s.Traces("status=FAILED")[0].TraceID).Has(runtime.WriteSeries, "FAILED", "refused_by_store", "retention")
}

func TestDoctorAndServeKeepSecrets(t *testing.T) {
	t.Parallel()
	const secret = servertest.Password
	closed := closedAddress(t)
	for _, address := range []string{closed, "[" + closed} {
		env := []string{
			fmt.Sprintf("MILLRACE_INFLUX=http://user:%s@%s", secret, address), "MILLRACE_INFLUX_TOKEN=user:" + secret,
			fmt.Sprintf("MILLRACE_REDIS=redis://user:%s@%s", secret, address), fmt.Sprintf("MILLRACE_MONGO=mongodb://user:%s@%s", secret, address),
			fmt.Sprintf("MILLRACE_POSTGRES=postgres://user:%s@%s/db", secret, address),
		}
		args := []string{"--data", t.TempDir(), "--http", "127.0.0.1:0", "--mqtt", "127.0.0.1:0", "--log-level", "debug"}
		output := expectOutput(t, millrace(t, env, append([]string{"doctor"}, args...)...), false, "FAIL  postgres", "FAIL  influx", "FAIL  redis", "FAIL  mongo")
		output += expectOutput(t, millrace(t, env, append([]string{"serve"}, args...)...), false, "PostgreSQL")
		output += expectOutput(t, millrace(t, env, "serve", "--help"), true)
		if strings.Contains(output, secret) {
			t.Errorf("the password shows:\n%s", output)
		}
	}
}

func TestDoctorOnRealServers(t *testing.T) {
	s := startSite(t, storeNames)
	doctor := append([]string{"doctor", "--data", s.data}, s.args...)
	expectOutput(t, millrace(t, nil, doctor...), true, "ok    postgres", "ok    influx", "ok    redis", "ok    mongo", "ok    stores")
	s.servers[servertest.Redis].Kill()
	expectOutput(t, millrace(t, nil, doctor...), false, "FAIL  redis", "1 of")
	expectOutput(t, millrace(t, nil, append([]string{"reset-password", "--data", s.data}, s.args...)...), true, "is now")
}

func TestDatabaseAndDataFolderBelongTogether(t *testing.T) {
	s := startSite(t, storeNames[:2])
	pump := s.AddDevice("pump", "default")
	pump.Report(`{"rpm":1}`)
	s.AwaitStored()
	serve := func(data string, args ...string) []string { return append([]string{"serve", "--data", data}, args...) }
	expectOutput(t, millrace(t, nil, serve(t.TempDir(), s.args...)...), false, "another Millrace")
	s.stop()
	expectOutput(t, millrace(t, nil, serve(s.data)...), false, "in PostgreSQL, not in SQLite")
	empty := servertest.Start(t, servertest.Postgres)
	expectOutput(t, millrace(t, nil, serve(s.data, "--postgres", empty.URL(empty.Address))...), false, "is not the one")

	// The data folder is lost, and what the servers hold is not.
	s.data = t.TempDir()
	expectOutput(t, millrace(t, nil, serve(s.data, s.args...)...), false, "another data folder", "--change-stores")
	s.args = append(s.args, "--change-stores")
	s.start()
	pump.Connect()
	pump.Report(`{"rpm":2}`)
	s.AwaitStored()
	pump.HasHistory("rpm", "1 2")
}

func TestSecureRedisHearsOfSwitches(t *testing.T) {
	t.Parallel()
	server := servertest.StartSecure(t, servertest.Redis)
	url := "rediss://millrace:" + servertest.Password + "@" + server.Address
	doctor := millrace(t, nil, "doctor", "--data", t.TempDir(), "--http=127.0.0.1:0", "--mqtt=127.0.0.1:0", "--redis", url)
	expectOutput(t, doctor, false, "FAIL  redis", "certificate")

	p := startProcess(t, []string{"MILLRACE_REDIS=" + url}, "--tls-ca", server.CAFile, "--log-level", "debug")
	client := redis.NewClient(&redis.Options{Addr: server.Address, Username: "millrace", Password: servertest.Password, TLSConfig: server.TLS()})
	defer client.Close()
	news := client.Subscribe(t.Context(), "millrace:switches")
	for _, step := range []string{"subscribe", "switch"} {
		if _, err := news.ReceiveTimeout(t.Context(), apptest.Patience); err != nil {
			t.Fatalf("no news after the %s: %v", step, err)
		}
		p.Switch(runtime.ProcessAlarm, "disable")
	}
	if p.stop(); strings.Contains(p.printed(), servertest.Password) {
		t.Error("the log has the password")
	}
}
