package provision_test

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

type identity struct {
	*x509.Certificate
	key *ecdsa.PrivateKey
}

func asCA(c *x509.Certificate)    { c.IsCA, c.KeyUsage = true, x509.KeyUsageCertSign }
func expired(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }

// issue makes a self-signed certificate if the issuer is the zero identity.
func (issuer identity) issue(name string, edits ...func(*x509.Certificate)) identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), BasicConstraintsValid: true}
	for _, edit := range edits {
		edit(template)
	}
	der := must(x509.CreateCertificate(rand.Reader, template, cmp.Or(issuer.Certificate, template), key.Public(), cmp.Or(issuer.key, key)))
	return identity{must(x509.ParseCertificate(der)), key}
}

func newCA(name string) identity { return identity{}.issue(name, asCA) }

func (issuer identity) pem() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Raw}))
}

func chainProfile(name, authority, pattern string, mayCreate bool) entity.Profile {
	return profileOf(name, "X509_CERTIFICATE_CHAIN", map[string]any{
		"provisionDeviceSecret": authority, "certificateRegExPattern": pattern, "allowCreateNewDevicesByX509Certificate": mayCreate,
	})
}

func (s *site) present(identities ...identity) *model.Device {
	var chain []*x509.Certificate
	for _, one := range identities {
		chain = append(chain, one.Certificate)
	}
	return must(s.Provisioning.ByCertificate(s.t.Context(), chain))
}

func TestAChainCreatesItsDeviceAndRenewsIt(t *testing.T) {
	s, root := newSite(t), newCA("root")
	plant, line := root.issue("plant", asCA), root.issue("line", asCA)
	pumps := s.saveProfile(chainProfile("pump", root.pem(), `(.*)\.example\.com`, true))
	fans := s.saveProfile(chainProfile("fan", base64.StdEncoding.EncodeToString(line.Raw), "", false))
	fan := s.saveDevice(entity.Device{Name: "fan-1", ProfileID: fans.ID})
	s.restart()

	created := s.present(plant.issue("pump-1.example.com"), plant)
	if created == nil || created.Name != "pump-1" || created.ProfileID != pumps.ID {
		t.Fatalf("created %+v", created)
	}
	for id, leaf := range map[*model.Device]identity{created: root.issue("pump-1.example.com"), s.device(fan.Name): line.issue("fan-1")} {
		if got := s.present(leaf, line, root); got == nil || got.ID != id.ID || *s.credentials(id.ID).CredentialsValue != leaf.pem() {
			t.Errorf("%s logs in as %+v, with %+v", leaf.Subject, got, s.credentials(id.ID))
		}
	}

	notCA := root.issue("pump-1.example.com")
	stale := root.issue("stale", asCA, expired)
	s.wantNoSQL(func() {
		const name = "pump-2.example.com"
		for why, chain := range map[string][]identity{
			"empty":                    nil,
			"self-signed":              {identity{}.issue(name), root},
			"signed by a namesake":     {newCA("root").issue(name), root},
			"signed by a device":       {notCA.issue(name), notCA, root},
			"without its link":         {plant.issue(name)},
			"expired":                  {root.issue(name, expired)},
			"not yet valid":            {root.issue(name, func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Minute) })},
			"for servers":              {root.issue(name, func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} })},
			"through an expired link":  {stale.issue(name), stale},
			"of another domain":        {root.issue("pump-2.example.org")},
			"of another profile":       {root.issue("fan-1.example.com")},
			"that may not create this": {line.issue("fan-2"), line},
		} {
			if got := s.present(chain...); got != nil {
				t.Errorf("a chain %s logs in as %s", why, got.Name)
			}
		}
	})
}

func TestATenantCannotDrawAnothersDevicesOver(t *testing.T) {
	s, root := newSite(t), newCA("root")
	plant, other := root.issue("plant", asCA), s.addTenant("Brewery")
	s.saveProfile(chainProfile("pump", root.pem(), "", true))
	thief := must(s.Entities.Profiles.Save(t.Context(), other, chainProfile("thief", plant.pem(), "", true)))
	if got := s.present(plant.issue("a"), plant); got != nil {
		t.Errorf("a chain that two tenants vouch for logs in as %+v", got)
	}
	if err := s.Entities.Profiles.Delete(t.Context(), other, thief.ID); err != nil {
		t.Fatal(err)
	}
	if got := s.present(plant.issue("a"), plant); got == nil || got.TenantID != s.admin.TenantID {
		t.Errorf("logs in as %+v", got)
	}
}

func TestSettingsThatCannotWorkAreRefused(t *testing.T) {
	s, root, free := newSite(t), newCA("root"), newCA("free").pem()
	s.saveProfile(s.saveProfile(chainProfile("pump", root.pem(), "", true)))
	s.saveProfile(chainProfile("not set up yet", "", "", true))
	for want, profile := range map[string]entity.Profile{
		"provisionDeviceSecret must hold":             chainProfile("x", "hush", "", true),
		"provisionDeviceSecret is not a CA":           chainProfile("x", root.issue("leaf").pem(), "", true),
		"provisionDeviceSecret is a certificate that": chainProfile("x", root.issue("old", asCA, expired).pem(), "", true),
		"provisionDeviceSecret is the CA of another":  chainProfile("x", root.pem(), "", true),
		"certificateRegExPattern: error parsing":      chainProfile("x", free, "(", true),
		"certificateRegExPattern needs a group":       chainProfile("x", free, ".*", true),
		"provisionConfiguration must be an object":    profileOf("x", creating, map[string]any{"provisionDeviceSecret": 7}),
	} {
		if _, err := s.Entities.Profiles.Save(t.Context(), s.admin, profile); !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %s", err, want)
		}
	}
	s.wantColumn("SELECT name FROM device_profile WHERE name = 'x'")
}
