package bench_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/listeners"
	"github.com/mochi-mqtt/server/v2/packets"
)

// server is a real broker, behind which it plays both Millrace and InfluxDB.
// A device's id is its name.
type server struct {
	mqtt.HookBase
	mqtt, url string
	loseSeq   int64

	mu       sync.Mutex
	received int
	points   map[point]bool
	tokens   map[string]string // by name
	names    map[string]string // by token
	saved    map[string]bool   // by path
	created  int
}

type point struct {
	device string
	micros int64
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func listenAndAnswer(t *testing.T, answer string) string {
	listener := listen(t)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.WriteString(conn, answer)
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func newServer(t *testing.T) *server {
	t.Helper()
	listener := listen(t)
	s := &server{
		mqtt: listener.Addr().String(), points: map[point]bool{},
		tokens: map[string]string{}, names: map[string]string{}, saved: map[string]bool{},
	}
	broker := mqtt.New(&mqtt.Options{Logger: slog.New(slog.DiscardHandler)})
	if err := cmp.Or(broker.AddHook(s, nil), broker.AddListener(listeners.NewNet("test", listener)), broker.Serve()); err != nil {
		t.Fatal(err)
	}
	web := httptest.NewServer(s)
	t.Cleanup(web.Close)
	s.url = web.URL
	return s
}

func (s *server) Provides(event byte) bool {
	return event == mqtt.OnPublish || event == mqtt.OnConnectAuthenticate || event == mqtt.OnACLCheck
}

func (s *server) OnConnectAuthenticate(*mqtt.Client, packets.Packet) bool { return true }

func (s *server) OnACLCheck(*mqtt.Client, string, bool) bool { return true }

func (s *server) OnPublish(sender *mqtt.Client, packet packets.Packet) (packets.Packet, error) {
	type readings struct {
		Temperature, Humidity float64
		Seq                   int64
	}
	var report struct {
		DeviceCode   string
		Ts           int64
		Values, Data readings
	}
	if err := json.Unmarshal(packet.Payload, &report); err != nil {
		return packet, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	values := cmp.Or(report.Values, report.Data)
	device := cmp.Or(report.DeviceCode, s.names[string(sender.Properties.Username)], packet.TopicName)
	s.received++
	if values.Seq != s.loseSeq {
		s.points[point{device, report.Ts}] = true
	}
	if values.Temperature <= 80 {
		return packet, nil
	}
	call := packets.Packet{
		FixedHeader: packets.FixedHeader{Type: packets.Publish}, TopicName: "v1/devices/me/rpc/request/1",
		Payload: fmt.Appendf(nil, `{"method":"overheated","params":"%s#%d"}`, device, values.Seq),
	}
	if report.DeviceCode != "" {
		call.TopicName, call.Payload = "v1/gateway/rpc", fmt.Appendf(nil, `{"device":%q,"data":%s}`, device, call.Payload)
	}
	return packet, sender.WritePacket(call)
}

func (s *server) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.points)
}

func (s *server) count() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return int64(len(s.points))
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	mux := http.NewServeMux()
	answer := func(pattern, format string, args ...any) {
		mux.HandleFunc(pattern, func(http.ResponseWriter, *http.Request) { fmt.Fprintf(w, format, args...) })
	}
	answer("/debug/vars", `{"cmdline":[],"httpd::8086":{"values":{"pointsWrittenOK":%d}}}`, s.received)
	answer("/query", `{"results":[{"series":[{"values":[[1767225600,%d]]}]}]}`, len(s.points))
	answer("/metrics", "# TYPE up gauge\nprocess_cpu_seconds_total 1.5\nprocess_resident_memory_bytes 4.2e+07\n")
	answer("/workflow/runtime/state", `{"workflows":[{"status":"RUNNING","nodes":[{"code":"ARCHIVE_MONGO","owed":9}]}]}`)
	mux.HandleFunc("/api/{resource}", s.profileOrAction)
	mux.HandleFunc("/api/device", s.createDevice)
	mux.HandleFunc("/api/tenant/devices", s.findDevice)
	mux.HandleFunc("/api/device/{id}/credentials", func(_ http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"credentialsId":%q}`, s.tokens[r.PathValue("id")])
	})
	mux.HandleFunc("/api/plugins/telemetry/DEVICE/{id}/values/timeseries", s.countSeries)
	mux.ServeHTTP(w, r)
}

func (s *server) profileOrAction(w http.ResponseWriter, r *http.Request) {
	const resource = `{"id":{"id":"profile"},"name":"millrace-bench"}`
	switch {
	case r.Method == http.MethodPost:
		s.saved[r.URL.Path+"s"] = true
		s.created++
		fmt.Fprint(w, resource)
	case s.saved[r.URL.Path]:
		fmt.Fprintf(w, `{"data":[%s]}`, resource)
	default:
		fmt.Fprint(w, `{"data":[{"name":"millrace-bench, copied"}]}`)
	}
}

func (s *server) createDevice(w http.ResponseWriter, r *http.Request) {
	var device struct{ Name string }
	_ = json.NewDecoder(r.Body).Decode(&device)
	token := r.FormValue("accessToken")
	s.tokens[device.Name], s.names[token] = token, device.Name
	s.created++
	fmt.Fprintf(w, `{"id":{"id":%q}}`, device.Name)
}

func (s *server) findDevice(w http.ResponseWriter, r *http.Request) {
	name := r.FormValue("deviceName")
	if s.tokens[name] == "" {
		w.WriteHeader(http.StatusNotFound)
	}
	fmt.Fprintf(w, `{"id":{"id":%q},"deviceProfileId":{"id":"profile"}}`, name)
}

func (s *server) countSeries(w http.ResponseWriter, r *http.Request) {
	from, _ := strconv.ParseInt(r.FormValue("startTs"), 10, 64)
	to, _ := strconv.ParseInt(r.FormValue("endTs"), 10, 64)
	count := 0
	for p := range s.points {
		if p.device == r.PathValue("id") && from*1000 <= p.micros && p.micros < to*1000 {
			count++
		}
	}
	fmt.Fprintf(w, `{"temperature":[{"value":"%d"}],"humidity":[{"value":"%[1]d"}],"seq":[{"value":"%[1]d"}]}`, count)
}
