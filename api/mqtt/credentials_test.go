package mqtt

import (
	"crypto/tls"
	"net"
	"os"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/listen/listentest"
)

func password(secret string) option {
	return func(p *packets.Packet) { p.Connect.PasswordFlag, p.Connect.Password = true, []byte(secret) }
}

func (f *fixture) setCredentials(device uuid.UUID, kind, value string) {
	credentials := must(f.Entities.Credentials(f.t.Context(), f.admin, device))
	credentials.CredentialsType, credentials.CredentialsValue = kind, &value
	must(f.Entities.SaveCredentials(f.t.Context(), f.admin, credentials))
}

func (f *fixture) wantRefusal(v3Code, v5Code byte, token string, options ...option) {
	f.t.Helper()
	for version, want := range map[byte]byte{v311: v3Code, v5: v5Code} {
		c := f.tryLogin(version, token, options...)
		if c.connack.ReasonCode != want {
			f.t.Fatalf("CONNACK 0x%02x, want 0x%02x", c.connack.ReasonCode, want)
		}
		c.expectClosed()
	}
}

func TestBasicCredentials(t *testing.T) {
	f := overTCP(t)
	byToken := f.login(v5, "pump")
	f.setCredentials(f.id("pump"), "MQTT_BASIC", `{"clientId":"plc","userName":"line","password":"secret"}`)
	byToken.expectDropped(packets.ErrAdministrativeAction)
	f.login(v311, "line", clientID("plc"), password("secret")).expectNothing()
	f.wantRefusal(5, 0x86, "line", clientID("plc"), password("guess"))
}

// serveTLS adds a listener. Later logins go there, with the certificates last presented.
func (f *fixture) serveTLS() (present func(...tls.Certificate)) {
	server := listentest.NewPair(f.t, "server", time.Hour)
	listener := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{server.Certificate}, ClientAuth: tls.RequestClientCert}))
	f.serve(listener)
	return func(certificates ...tls.Certificate) {
		config := server.Trusted()
		config.Certificates = certificates
		f.dial = func() (net.Conn, error) { return tls.Dial("tcp", listener.Addr().String(), config) }
	}
}

func TestCertificateNamesTheDevice(t *testing.T) {
	f := overTCP(t)
	pump := f.id("pump")
	known, unknown := listentest.NewPair(t, "pump", time.Hour), listentest.NewPair(t, "other", time.Hour)
	f.setCredentials(pump, "X509_CERTIFICATE", string(must(os.ReadFile(known.CertFile))))
	present := f.serveTLS()

	present(known.Certificate)
	c := f.login(v5, "fan")
	c.publish(1, 1, telemetry, "{}")
	c.expect(puback(1))
	if sender := f.journal.reports()[0].Sender; sender != pump {
		t.Errorf("the report is from %s, want the pump", sender)
	}
	present(unknown.Certificate)
	f.wantRefusal(5, 0x87, "fan")
	present()
	f.login(v5, "fan")
}

func TestProfileOfAnotherTransportIsRefused(t *testing.T) {
	f := overTCP(t)
	profile := must(f.Entities.Profiles.Save(t.Context(), f.admin, entity.Profile{Name: "coap", TransportType: "COAP"}))
	must(f.Entities.Devices.Save(t.Context(), f.admin, entity.Device{Name: "meter", AccessToken: "meter", ProfileID: profile.ID}))
	f.wantRefusal(3, 0x88, "meter")
}

func TestLoginAndSubscriptionWaitOutTheRateLimit(t *testing.T) {
	p, system := newPlant(t), auth.Internal(uuid.Nil)
	profile := must(p.Entities.TenantProfiles.Default(t.Context(), system))
	profile.ProfileData.Configuration = []byte(`{"transportDeviceMsgRateLimit":"1:15"}`)
	must(p.Entities.TenantProfiles.Save(t.Context(), system, profile))
	p.onClock(t, func(t *testing.T, f *fixture) {
		c, start := f.login(v311, "pump"), time.Now()
		c.subscribe(1, topicRPCRequest)
		if waited := time.Since(start).Round(time.Second); waited != 15*time.Second {
			t.Errorf("the subscription waited %v", waited)
		}
		f.wantRefusal(3, 0x9F, "pump")
	})
}
