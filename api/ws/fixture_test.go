package ws

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/platform/platformtest"
)

const (
	testPatience = time.Minute
	noon         = 1_767_268_800_000
	password     = "a password for tests"
)

// fixture serves the real services on a loopback port.
type fixture struct {
	*Handler
	t        testing.TB
	db       db.DB
	url      string
	shutDown context.CancelFunc
	serving  atomic.Int64

	admin auth.Caller
	token string
	pump  entity.Device
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFixture(t testing.TB, adjust ...func(*timing)) *fixture {
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	stores := platformtest.Foundation(t)
	f := &fixture{t: t, db: stores.DB, Handler: New(platformtest.Open(t, stores))}
	f.timing.checkEvery, f.timing.alarmPause = 20*time.Millisecond, 10*time.Millisecond
	for _, change := range adjust {
		change(&f.timing)
	}
	f.admin = auth.Internal(must(f.Entities.CreateTenant(t.Context(), "Quarry")))
	_, f.token = f.addUser("admin@example.com", f.admin.TenantID, uuid.Nil)
	f.pump = f.addDevice("pump", uuid.Nil)

	requests, shutDown := context.WithCancel(t.Context())
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.serving.Add(1)
		defer f.serving.Add(-1)
		f.ServeHTTP(w, r)
	}))
	server.Config.BaseContext = func(net.Listener) context.Context { return requests }
	server.Start()
	f.url, f.shutDown = server.URL, shutDown
	t.Cleanup(func() { server.Close(); f.awaitIdle() })
	return f
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) await(what string, holds func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(testPatience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// awaitIdle ends every test: a handler returns only after its goroutines, and must leave nothing behind.
func (f *fixture) awaitIdle() {
	f.t.Helper()
	f.await("every handler has returned", func() bool { return f.serving.Load() == 0 })
	if len(f.sessions.counts)+len(f.subscriptions.counts) > 0 {
		f.t.Errorf("still counted: sessions %v, subscriptions %v", f.sessions.counts, f.subscriptions.counts)
	}
	for _, topic := range []live.Topic{f.pumpTopic(), {Kind: live.Attributes, ID: f.pump.ID}, {Kind: live.Alarms, ID: f.admin.TenantID}} {
		if f.Live.Watched(topic) {
			f.t.Errorf("%v is still watched", topic)
		}
	}
}

func (f *fixture) pumpTopic() live.Topic { return live.Topic{Kind: live.Telemetry, ID: f.pump.ID} }

func (f *fixture) addUser(email string, tenant, customer uuid.UUID) (_ auth.User, token string) {
	user := auth.User{Meta: model.Meta{TenantID: tenant}, Email: email, Authority: auth.TenantAdmin, CustomerID: customer}
	if customer != uuid.Nil {
		user.Authority = auth.CustomerUser
	}
	user = must(f.Auth.CreateUser(f.t.Context(), user, password))
	return user, must(f.Auth.Login(f.t.Context(), email, password, "")).Token
}

// addCustomer gives the token of the customer's one user.
func (f *fixture) addCustomer(title string) (id uuid.UUID, token string) {
	id = must(f.Entities.Customers.Save(f.t.Context(), f.admin, entity.Customer{Title: title})).ID
	_, token = f.addUser(title+"@example.com", f.admin.TenantID, id)
	return id, token
}

func (f *fixture) addDevice(name string, customer uuid.UUID) entity.Device {
	return must(f.Entities.Devices.Save(f.t.Context(), f.admin, entity.Device{Name: name, Type: "pumps", CustomerID: customer}))
}

// limit sets the configuration of the tenant's profile.
func (f *fixture) limit(configuration string) {
	profile := must(f.Entities.TenantProfiles.Default(f.t.Context(), auth.Internal(uuid.Nil)))
	profile.ProfileData.Configuration = json.RawMessage(configuration)
	must(f.Entities.TenantProfiles.Save(f.t.Context(), auth.Internal(uuid.Nil), profile))
}

func idOf(device entity.Device) model.EntityID {
	return model.EntityID{EntityType: auth.TypeDevice, ID: device.ID}
}

func (f *fixture) save(device entity.Device, key string, ts int64, value model.Value) {
	f.t.Helper()
	f.check(f.Readings.Save(f.t.Context(), f.admin, idOf(device), []model.Reading{{Key: key, Time: ts * int64(time.Millisecond), Value: value}}))
}

func (f *fixture) set(scope model.Scope, key string, value model.Value) {
	f.t.Helper()
	f.check(f.Attributes.Save(f.t.Context(), f.admin, idOf(f.pump), scope, []model.Datum{{Key: key, Value: value}}))
}

// client is a real WebSocket client.
type client struct {
	*websocket.Conn
	f *fixture
}

func (f *fixture) dial(token string) client {
	f.t.Helper()
	conn, _, err := websocket.Dial(f.t.Context(), f.url+"?token="+token, nil) //nolint:bodyclose // the library owns the body
	f.check(err)
	conn.SetReadLimit(-1)
	f.t.Cleanup(func() { _ = conn.CloseNow() })
	return client{conn, f}
}

// send puts the pump's entityType and entityId in place of PUMP.
func (c client) send(format string, args ...any) client {
	c.f.t.Helper()
	text := strings.ReplaceAll(fmt.Sprintf(format, args...), "PUMP", fmt.Sprintf(`"entityType":"DEVICE","entityId":"%s"`, c.f.pump.ID))
	c.f.check(c.Write(c.f.t.Context(), websocket.MessageText, []byte(text)))
	return c
}

// command sends one command, given its members.
func (c client) command(format string, args ...any) client {
	c.f.t.Helper()
	return c.send(`{"cmds":[{`+format+`}]}`, args...)
}

func (c client) read() (string, error) {
	ctx, cancel := context.WithTimeout(c.f.t.Context(), testPatience)
	defer cancel()
	_, text, err := c.Read(ctx)
	return string(text), err
}

// want reads the next message, which must hold each of parts, and none of those that begin with "!".
func (c client) want(parts ...string) string {
	c.f.t.Helper()
	text, err := c.read()
	c.f.check(err)
	for _, part := range parts {
		if banned, negated := strings.CutPrefix(part, "!"); strings.Contains(text, banned) == negated {
			c.f.t.Fatalf("want %s, got %.2000s", part, text)
		}
	}
	return text
}

// wantNothing proves by a round trip that earlier commands have run and no message is on its way.
func (c client) wantNothing() {
	c.f.t.Helper()
	for range 2 { // the queue is emptied after a command's answer
		c.command(`"type":"NOTHING","cmdId":99`).want(`"subscriptionId":99`)
	}
}

// wantClosed counts the messages that come before the close frame.
func (c client) wantClosed(code websocket.StatusCode, reason string) (messages int) {
	c.f.t.Helper()
	for ; ; messages++ {
		if _, err := c.read(); err != nil {
			if closed, _ := errors.AsType[websocket.CloseError](err); closed.Code != code || !strings.Contains(closed.Reason, reason) {
				c.f.t.Fatalf("want close code %d with %q, got %v", code, reason, err)
			}
			return messages
		}
	}
}
