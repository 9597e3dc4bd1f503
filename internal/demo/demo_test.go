package demo

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/listeners"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/client"
)

// restServer keeps what is posted, by kind, and lists it one to a page.
type restServer struct {
	mu    sync.Mutex
	saved map[string][]object
}

func startREST(t *testing.T) (*restServer, string) {
	s, mux := &restServer{saved: map[string][]object{}}, http.NewServeMux()
	route := func(pattern string, answer func(*http.Request) object) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			if body := answer(r); body == nil {
				http.NotFound(w, r)
			} else {
				_ = json.NewEncoder(w).Encode(body)
			}
		})
	}
	route("POST /api/{kind}", func(r *http.Request) (entity object) {
		_ = json.NewDecoder(r.Body).Decode(&entity)
		entity["id"] = object{"id": entity["name"]}
		s.saved[r.PathValue("kind")] = append(s.saved[r.PathValue("kind")], entity)
		return entity
	})
	route("GET /api/{kinds}", func(r *http.Request) object {
		page, _ := strconv.Atoi(r.FormValue("page"))
		rest := s.saved[strings.TrimSuffix(r.PathValue("kinds"), "s")][page:]
		return object{"data": rest[:min(len(rest), 1)], "hasNext": len(rest) > 1}
	})
	route("GET /api/tenant/devices", func(r *http.Request) object {
		if i := slices.IndexFunc(s.saved["device"], func(d object) bool { return d["name"] == r.FormValue("deviceName") }); i >= 0 {
			return s.saved["device"][i]
		}
		return nil
	})
	route("GET /api/device/{id}/credentials", func(r *http.Request) object {
		return object{"credentialsId": "token of " + r.PathValue("id")}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return s, server.URL
}

func TestProvisioningTwiceCreatesOnce(t *testing.T) {
	rest, url := startREST(t)
	for range 2 {
		tokens, err := provision(t.Context(), client.New(url, "key"))
		if err != nil || tokens[beltName] != "token of BELT-01" {
			t.Fatalf("provision() = %v, %v", tokens, err)
		}
	}
	for kind, want := range map[string]int{"deviceProfile": 3, "action": 2, "device": 4} {
		if got := len(rest.saved[kind]); got != want {
			t.Errorf("%d of kind %s, want %d", got, kind, want)
		}
	}
}

// broker is a plain MQTT broker that tells what its clients do.
type broker struct {
	mochi.HookBase
	server *mochi.Server
	mu     sync.Mutex
	events []string
}

func startBroker(t *testing.T) (*broker, string) {
	b := &broker{server: mochi.New(&mochi.Options{InlineClient: true, Logger: slog.New(slog.DiscardHandler)})}
	listener := listeners.NewTCP(listeners.Config{ID: "tcp", Address: "127.0.0.1:0"})
	for _, err := range []error{b.server.AddHook(b, nil), b.server.AddListener(listener), b.server.Serve()} {
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() { listener.Close(func(string) {}) })
	return b, listener.Address()
}

func (b *broker) Provides(event byte) bool {
	return slices.Contains([]byte{mochi.OnConnectAuthenticate, mochi.OnACLCheck, mochi.OnPublished, mochi.OnSubscribed}, event)
}

func (*broker) OnConnectAuthenticate(*mochi.Client, packets.Packet) bool { return true }
func (*broker) OnACLCheck(*mochi.Client, string, bool) bool              { return true }

func (b *broker) OnPublished(c *mochi.Client, p packets.Packet) {
	b.record(c, p.TopicName+" "+string(p.Payload))
}

func (b *broker) OnSubscribed(c *mochi.Client, p packets.Packet, _ []byte) {
	b.record(c, "subscribes to "+p.Filters[0].Filter)
}

func (b *broker) record(c *mochi.Client, event string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.events = append(b.events, string(c.Properties.Username)+": "+event)
}

// await waits for an event that contains part, and forgets it.
func (b *broker) await(t *testing.T, part string) {
	t.Helper()
	found := func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		before := len(b.events)
		b.events = slices.DeleteFunc(b.events, func(event string) bool { return strings.Contains(event, part) })
		return len(b.events) < before
	}
	for deadline := time.Now().Add(20 * time.Second); !found(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("no event with %q", part)
		}
	}
}

func TestPlantReportsReconnectsAndObeys(t *testing.T) {
	_, url := startREST(t)
	b, address := startBroker(t)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- Run(ctx, Config{HTTP: url, MQTT: address, APIKey: "key"}) }()

	b.await(t, `token of GATEWAY-01: client/device/opticalFiber {"deviceCode":"FO-01","ts":`)
	b.await(t, `token of AMBIENT-01: client/device/ambient {"deviceCode":"AMBIENT-01","ts":`)
	b.await(t, `"data":{"running":true,`)
	const subscribed = "token of BELT-01: subscribes to v1/devices/me/rpc/request/+"
	b.await(t, subscribed)
	for _, c := range b.server.Clients.GetByListener("tcp") {
		c.Stop(nil)
	}
	b.await(t, subscribed)

	for method, reply := range map[string]string{"stop": `{"success":true}`, "dance": `{"success":false}`} {
		if err := b.server.Publish(requestTopic+"5", []byte(`{"method":"`+method+`","params":{}}`), false, 0); err != nil {
			t.Fatal(err)
		}
		b.await(t, "token of BELT-01: v1/devices/me/rpc/response/5 "+reply)
	}
	b.await(t, `"data":{"running":false,"speed":0,`)

	stop()
	if err := <-ended; err != nil {
		t.Errorf("Run() = %v", err)
	}
}
