package device_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/device"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/journal/pebblejournal"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/platform"
	"github.com/millrace/millrace/internal/platform/platformtest"
	"github.com/millrace/millrace/internal/rpc"
)

const patience = time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// site is the real platform and a journal, with one tenant and no lanes.
type site struct {
	*platform.Platform
	t       testing.TB
	db      *countingDB
	devices *device.Service
	admin   auth.Caller
}

type countingDB struct {
	db.DB
	writes atomic.Int64
}

func (d *countingDB) WriteBehind(ctx context.Context, change db.Change) error {
	d.writes.Add(1)
	return d.DB.WriteBehind(ctx, change)
}

func newSite(t testing.TB) *site {
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	foundation := platformtest.Foundation(t)
	s := &site{t: t, db: &countingDB{DB: foundation.DB}}
	foundation.DB = s.db
	s.Platform = platformtest.Open(t, foundation)
	journal := must(pebblejournal.Open("journal", pebblejournal.Options{FS: vfs.NewMem()}))
	t.Cleanup(func() { must(0, journal.Close()) })
	s.devices = device.Start(t.Context(), s.Platform, ingress.New(journal, s.Entities.Directory, ingress.NewPacer(), s.Limits))
	s.admin = auth.Internal(must(s.Entities.CreateTenant(t.Context(), "Quarry")))
	return s
}

func (s *site) save(d entity.Device) entity.Device {
	return must(s.Entities.Devices.Save(s.t.Context(), s.admin, d))
}

// add makes a device whose token is its name.
func (s *site) add(name, additionalInfo string) entity.Device {
	return s.save(entity.Device{Name: name, AccessToken: name, AdditionalInfo: []byte(additionalInfo)})
}

func (s *site) named(name string) *model.Device {
	return s.Entities.Directory.DeviceByName(s.admin.TenantID, name)
}

func (s *site) setCredentials(id uuid.UUID, kind, value string) {
	must(s.Entities.SaveCredentials(s.t.Context(), s.admin, entity.Credentials{DeviceID: id, CredentialsType: kind, CredentialsID: value, CredentialsValue: &value}))
}

func (s *site) setLimits(configuration string) {
	ctx, root := s.t.Context(), auth.Internal(uuid.Nil)
	tenant := must(s.Entities.Tenants.Get(ctx, root, s.admin.TenantID))
	profile := must(s.Entities.TenantProfiles.Get(ctx, root, tenant.ProfileID))
	profile.ProfileData.Configuration = []byte(configuration)
	must(s.Entities.TenantProfiles.Save(ctx, root, profile))
}

func (s *site) put(id uuid.UUID, scope model.Scope, object string) {
	subject, values := auth.DeviceSubject(s.Entities.Directory.Device(id)), must(payload.Attributes(object, s.Limits))
	must(0, s.db.Write(s.t.Context(), func(tx *db.Tx) error { return s.Attributes.Put(tx, subject, scope, values) }))
}

func (s *site) unshare(id uuid.UUID, keys ...string) {
	must(0, s.Attributes.Delete(s.t.Context(), s.admin, model.EntityID{EntityType: auth.TypeDevice, ID: id}, model.SharedScope, keys))
}

// call makes a two-way call, and gives its reply or error later.
func (s *site) call(id uuid.UUID, method string) <-chan string {
	outcome := make(chan string, 1)
	go func() {
		result, err := s.Calls.Call(s.t.Context(), s.admin, id, rpc.Request{Method: method, Params: []byte(`{"to":"<1>"}`)})
		outcome <- fmt.Sprint(string(result.Reply), " ", err)
	}()
	return outcome
}

// command tells whether a device can be reached.
func (s *site) command(id uuid.UUID) error {
	return s.Calls.SendRPC(s.t.Context(), model.RPC{DeviceID: id, RequestID: 9, Method: "stop"})
}

func (s *site) column(query string, args ...any) string {
	var values []string
	must(0, s.db.Read(s.t.Context()).Raw(query, args...).Scan(&values).Error)
	return strings.Join(values, " ")
}

func (s *site) hasServerAttribute(id uuid.UUID, key string) bool {
	return len(must(s.Attributes.Read(s.t.Context(), id, model.ServerScope, key))) > 0
}

func (s *site) eventually(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *site) equal(got, want any) {
	s.t.Helper()
	if fmt.Sprintf("%s", got) != fmt.Sprintf("%s", want) {
		s.t.Errorf("got %s\nwant %s", got, want)
	}
}

func (s *site) invalid(err error, part string) {
	s.t.Helper()
	if !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), part) {
		s.t.Errorf("got %v; want an ErrInvalid with %q", err, part)
	}
}

// client is a session and a peer that records what it is sent.
type client struct {
	*device.Session
	site    *site
	sent    chan string
	revoked atomic.Bool
}

func (s *site) login(login device.Login) (c *client, err error) {
	c = &client{site: s, sent: make(chan string, 16)}
	c.Session, err = s.devices.Connect(s.t.Context(), login, c)
	return c, err
}

func (s *site) connect(token string) *client { return must(s.login(device.Login{Username: token})) }

func (c *client) Call(_ context.Context, call model.RPC, written func()) error {
	c.sent <- "call " + string(device.CallBody(call))
	written()
	return nil
}

func (c *client) Push(behind bool, body []byte) { c.sent <- fmt.Sprintf("push %t %s", behind, body) }

func (c *client) Revoke() { c.revoked.Store(true) }

// gets checks what is sent next, and that nothing more has been.
func (c *client) gets(want ...string) {
	c.site.t.Helper()
	for _, message := range want {
		select {
		case got := <-c.sent:
			c.site.equal(got, message)
		case <-time.After(patience):
			c.site.t.Fatalf("%s was not sent", message)
		}
	}
	if len(c.sent) > 0 {
		c.site.t.Errorf("%s was sent too", <-c.sent)
	}
}

func (c *client) announce(body string) error {
	return c.GatewayConnect(c.site.t.Context(), []byte(body))
}

func (c *client) relay(body string) {
	must(c.Sender().Submit(c.site.t.Context(), "v1/gateway/telemetry", body))
}
