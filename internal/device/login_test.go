package device_test

import (
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/device"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/listen/listentest"
)

func TestEachKindOfCredentialsAdmitsOnlyItsOwner(t *testing.T) {
	s := newSite(t)
	s.add("token", "{}")
	for name, basic := range map[string]string{
		"by client": `{"clientId":"c1"}`, "by user": `{"userName":"u2","password":"p2"}`,
		"by all": `{"clientId":"c3","userName":"u3","password":"p3"}`, "no password": `{"clientId":"c4","userName":"u3"}`,
	} {
		s.setCredentials(s.add(name, "{}").ID, "MQTT_BASIC", basic)
	}
	certificates := map[string][]*x509.Certificate{"unknown": {listentest.NewPair(t, "unknown", time.Hour).Leaf}}
	for name, lifetime := range map[string]time.Duration{"current": time.Hour, "expired": -time.Hour} {
		pair := listentest.NewPair(t, name, lifetime)
		s.setCredentials(s.add(name, "{}").ID, "X509_CERTIFICATE", string(must(os.ReadFile(pair.CertFile))))
		certificates[name] = []*x509.Certificate{pair.Leaf}
	}
	derivedID := func(name string) string {
		return must(s.Entities.Credentials(t.Context(), s.admin, s.named(name).ID)).CredentialsID
	}
	for i, test := range []struct {
		device.Login
		want string
	}{
		{device.Login{Username: "token", Password: "any", ClientID: "any"}, "token"},
		{device.Login{ClientID: "c1"}, "by client"},
		{device.Login{ClientID: "any", Username: "u2", Password: "p2"}, "by user"},
		{device.Login{ClientID: "c3", Username: "u3", Password: "p3"}, "by all"},
		{device.Login{ClientID: "c4", Username: "u3", Password: "any"}, "no password"},
		{device.Login{Certificates: certificates["current"], Username: "token"}, "current"},
		{Login: device.Login{}},
		{Login: device.Login{ClientID: "token"}},
		{Login: device.Login{Username: "by user"}}, // its former token
		{Login: device.Login{Username: "u2"}},
		{Login: device.Login{Username: "u2", Password: "p22"}},
		{Login: device.Login{ClientID: "c9", Username: "u3", Password: "p3"}},
		{Login: device.Login{Username: derivedID("by client")}},
		{Login: device.Login{Username: derivedID("current")}},
		{Login: device.Login{Certificates: certificates["expired"]}},
		{Login: device.Login{Certificates: certificates["unknown"], Username: "token"}},
	} {
		c, err := s.login(test.Login)
		if test.want == "" && !errors.Is(err, device.ErrBadCredentials) || test.want != "" && (err != nil || c.Device().Name != test.want) {
			t.Errorf("login %d: %v; want the device %q", i, err, test.want)
		}
	}
	if got := s.devices.Connections(); got != 6 {
		t.Errorf("%d connections, want 6", got)
	}
}

func TestProfileOfAnotherTransportIsRefused(t *testing.T) {
	s := newSite(t)
	must(s.Entities.Profiles.Save(t.Context(), s.admin, entity.Profile{Name: "coap", TransportType: "COAP"}))
	s.save(entity.Device{Name: "meter", Type: "coap", AccessToken: "meter"})
	if _, err := s.login(device.Login{Username: "meter"}); !errors.Is(err, device.ErrWrongTransport) {
		t.Errorf("Connect() = %v, want ErrWrongTransport", err)
	}
}

func TestNoConnectionSurvivesAChangeOfCredentials(t *testing.T) {
	s := newSite(t)
	s.add("other", "{}")
	pump, other, token := s.add("pump", "{}"), s.connect("other"), "pump"
	for round := range 8 { // too few to be slowed
		var last *client
		var logins sync.WaitGroup
		first, old := s.connect(token), token
		logins.Go(func() {
			for c, err := s.login(device.Login{Username: old}); err == nil; c, err = s.login(device.Login{Username: old}) {
				if last != nil {
					last.Close()
				}
				last = c
			}
		})
		token = fmt.Sprint("token ", round)
		s.setCredentials(pump.ID, "ACCESS_TOKEN", token)
		logins.Wait()
		if !first.revoked.Load() || last != nil && !last.revoked.Load() || other.revoked.Load() {
			t.Fatalf("round %d: the old connections, and only those, should be revoked", round)
		}
	}
}

func TestConnectionsOfADeviceAreBounded(t *testing.T) {
	s := newSite(t)
	s.add("leaky", "{}")
	s.add("other", "{}")
	var last *client
	for range 1024 {
		last = s.connect("leaky")
	}
	if _, err := s.login(device.Login{Username: "leaky"}); !errors.Is(err, device.ErrTooManyConnections) {
		t.Errorf("Connect() = %v, want ErrTooManyConnections", err)
	}
	s.connect("other")
	last.Close()
	last.Close()
	if s.connect("leaky"); s.devices.Connections() != 1025 {
		t.Errorf("%d connections, want 1025", s.devices.Connections())
	}
}
