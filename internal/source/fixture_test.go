package source

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/google/uuid"
	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/listeners"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/journal/pebblejournal"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/internal/servertest"
)

const (
	patience       = 30 * time.Second
	maxReportBytes = 2000
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

// access lets anyone in, and refuses the topics below secret/.
type access struct{ mochi.HookBase }

func (*access) Provides(event byte) bool {
	return event == mochi.OnConnectAuthenticate || event == mochi.OnACLCheck || event == mochi.OnPacketRead
}

// OnPacketRead turns off mochi's flow control, which can deadlock.
func (*access) OnPacketRead(_ *mochi.Client, packet packets.Packet) (packets.Packet, error) {
	packet.Properties.ReceiveMaximum = 0
	return packet, nil
}

func (*access) OnConnectAuthenticate(*mochi.Client, packets.Packet) bool { return true }

func (*access) OnACLCheck(_ *mochi.Client, topic string, _ bool) bool {
	return !strings.HasPrefix(topic, "secret/")
}

// startMochi runs a broker in this process.
func startMochi(t *testing.T) (address string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := mochi.New(&mochi.Options{Logger: slog.Default()})
	if err := cmp.Or(server.AddHook(new(access), nil), server.AddListener(listeners.NewNet("test", listener)), server.Serve()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func startMosquitto(t *testing.T) string { return servertest.Start(t, servertest.Mosquitto).Address }

// inBothVersions runs a test against a broker of its own for each version of MQTT.
func inBothVersions(t *testing.T, start func(*testing.T) string, test func(*testing.T, *rig)) {
	t.Parallel()
	for _, version := range []string{"3.1.1", "5"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, start(t))
			r.config.Version = version
			test(t, r)
		})
	}
}

func onEveryBroker(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	t.Run("mochi", func(t *testing.T) { inBothVersions(t, startMochi, test) })
	t.Run("mosquitto", func(t *testing.T) { inBothVersions(t, startMosquitto, test) })
}

// rig is Millrace as far as its journal, and a client of the broker that plays the devices.
type rig struct {
	*Brokers
	t        *testing.T
	address  string
	secure   *tls.Config
	config   BrokerConfig
	services Services
	tenant   uuid.UUID
	journal  *heldJournal
	sql      *failingDB
	devices  paho.Client
	stop     func()
}

// heldJournal hands out a test's commit in place of the real ones, while there is one.
type heldJournal struct {
	journal.Journal
	held atomic.Pointer[journal.Commit]
}

func (j *heldJournal) Append(raw *report.Raw) (*journal.Commit, error) {
	held := j.held.Load()
	commit, err := j.Journal.Append(raw)
	return cmp.Or(held, commit), err
}

type failingDB struct {
	db.DB
	down atomic.Bool
}

func (d *failingDB) WriteBehind(ctx context.Context, change db.Change) error {
	if d.down.Load() {
		return errors.New("connection refused")
	}
	return d.DB.WriteBehind(ctx, change)
}

func newRig(t *testing.T, address string) *rig {
	r := &rig{t: t, address: address, sql: &failingDB{DB: dbtest.Open(t)}, stop: func() {}}
	r.services = Services{DB: r.sql, Entities: must(entity.Open(t.Context(), r.sql, nil)), Limits: model.DefaultLimits}
	r.services.Limits.ReportBytes = maxReportBytes
	r.tenant = must(r.services.Entities.CreateTenant(t.Context(), "Quarry"))
	r.openJournal()
	r.config = BrokerConfig{Name: "site", URL: "mqtt://" + address, Subscriptions: []SubscriptionConfig{{Topic: "plant/${deviceName}/#"}}}
	return r
}

// openJournal begins an empty one.
func (r *rig) openJournal() {
	opened := &heldJournal{Journal: must(pebblejournal.Open(r.t.TempDir(), pebblejournal.Options{}))}
	r.t.Cleanup(func() { r.stop(); _ = opened.Close() })
	r.journal, r.services.Intake = opened, ingress.New(opened, r.services.Entities.Directory, ingress.NewPacer(), r.services.Limits)
}

// launch ends the previous run, if there is one.
func (r *rig) launch() {
	r.stop()
	brokers := must(Open(r.t.Context(), []BrokerConfig{r.config}, r.services))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { brokers.Run(ctx) })
	r.Brokers, r.stop = brokers, func() { cancel(); running.Wait() }
}

func (r *rig) start() {
	r.t.Helper()
	r.launch()
	r.awaitStatus(true, "")
}

func (r *rig) awaitStatus(connected bool, part string) Status {
	r.t.Helper()
	var status Status
	defer func() {
		if r.t.Failed() {
			r.t.Logf("the status is %+v", status)
		}
	}()
	eventually(r.t, fmt.Sprintf("connected is %t, with %q", connected, part), func() bool {
		status = r.Status()[0]
		return status.Connected == connected && strings.Contains(status.Error, part)
	})
	return status
}

func (r *rig) await(token paho.Token) {
	r.t.Helper()
	if !token.WaitTimeout(patience) || token.Error() != nil {
		r.t.Fatalf("the broker gave no answer, or %v", token.Error())
	}
}

func (r *rig) connect(clientID string) paho.Client {
	options := paho.NewClientOptions().SetClientID(clientID).SetAutoReconnect(false)
	if r.secure == nil {
		options.AddBroker("tcp://" + r.address)
	} else {
		options.AddBroker("ssl://" + r.address).SetTLSConfig(r.secure).SetUsername("millrace").SetPassword(servertest.Password)
	}
	client := paho.NewClient(options)
	r.await(client.Connect())
	r.t.Cleanup(func() { client.Disconnect(0) })
	return client
}

func (r *rig) client() paho.Client {
	if r.devices == nil {
		r.devices = r.connect("devices")
	}
	return r.devices
}

func (r *rig) publish(topic string, messages ...string) {
	r.t.Helper()
	var tokens []paho.Token
	for _, message := range messages {
		tokens = append(tokens, r.client().Publish(topic, 1, false, message))
	}
	for _, token := range tokens {
		r.await(token)
	}
}

func (r *rig) retain(topic, message string) {
	r.t.Helper()
	r.await(r.client().Publish(topic, 1, true, message))
}

// wipeSession has the broker forget our session, as a restart without persistence would.
func (r *rig) wipeSession() {
	client := r.connect("millrace-site")
	client.Disconnect(1000)
}

// reports gives the journal's reports by device code, and for each in the order of arrival, without the marks.
func (r *rig) reports() (raws []report.Raw, lastMark string) {
	for lane := range r.journal.Lanes() {
		for raw, err := range journal.Scan(r.journal, lane, 0, math.MaxInt64) {
			if must(raw, err).Topic == "plant/mark/up" {
				lastMark = raw.Payload
			} else {
				raws = append(raws, raw)
			}
		}
	}
	slices.SortStableFunc(raws, func(a, b report.Raw) int { return cmp.Compare(a.Code, b.Code) })
	return raws, lastMark
}

// settled gives the reports once all that the broker has sent so far is on disk.
func (r *rig) settled() (raws []report.Raw) {
	r.t.Helper()
	for range 2 { // lanes show a commit one after the other, so only the second mark proves the first one's whole
		mark := uuid.NewString()
		r.publish("plant/mark/up", mark)
		eventually(r.t, "the mark has come", func() bool { _, last := r.reports(); return last == mark })
	}
	raws, _ = r.reports()
	return raws
}

func (r *rig) wantPayloads(want ...string) {
	r.t.Helper()
	if got := payloadsOf(r.settled()); !slices.Equal(got, want) {
		r.t.Fatalf("the journal has %.600s; want %.600s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func payloadsOf(raws []report.Raw) (payloads []string) {
	for _, raw := range raws {
		payloads = append(payloads, raw.Payload)
	}
	return payloads
}

func numbers(count int) (texts []string) {
	for i := range count {
		texts = append(texts, fmt.Sprint(i))
	}
	return texts
}
