package mqtt

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/provision"
)

// issue makes a CA if there is no issuer.
func issue(name string, issuer *tls.Certificate) *tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		BasicConstraintsValid: true, IsCA: issuer == nil,
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey))
	return &tls.Certificate{Certificate: [][]byte{der}, Leaf: must(x509.ParseCertificate(der)), PrivateKey: key}
}

func TestCertificateOfAProfilesAuthorityProvisionsItsDevice(t *testing.T) {
	f, authority := overTCP(t), issue("plant", nil)
	profile := must(f.Entities.Profiles.Save(t.Context(), f.admin, entity.Profile{
		Name: "meters", ProvisionType: "X509_CERTIFICATE_CHAIN",
		ProfileData: fmt.Appendf(nil, `{"provisionConfiguration":{"provisionDeviceSecret":%q,"allowCreateNewDevicesByX509Certificate":true}}`,
			base64.StdEncoding.EncodeToString(authority.Leaf.Raw)),
	}))
	present := f.serveTLS()
	present(*issue("meter", authority))
	first := f.login(v5, "")
	present(*issue("meter", authority))
	renewed := f.login(v5, "")
	first.expectDropped(packets.ErrAdministrativeAction)
	renewed.publish(1, 1, telemetry, "{}")
	renewed.expect(puback(1))
	if sender := f.Entities.Directory.Device(f.journal.reports()[0].Sender); sender.Name != "meter" || sender.ProfileID != profile.ID {
		t.Errorf("the report is from %+v, want the new meter", sender)
	}

	for _, refused := range []*tls.Certificate{issue("meter", issue("plant", nil)), issue("pump", authority)} {
		present(*refused)
		f.wantRefusal(5, 0x87, "")
	}
}

func TestDevicesOfferThemselvesToBeClaimed(t *testing.T) {
	f := overTCP(t)
	customer := must(f.Entities.Customers.Save(t.Context(), f.admin, entity.Customer{Title: "Farm"}))
	owner := auth.Caller{Authority: auth.CustomerUser, TenantID: f.admin.TenantID, CustomerID: customer.ID}
	for _, offer := range []struct{ token, topic, body, device string }{
		{"pump", topicClaim, `{"secretKey":"hush","durationMs":60000}`, "pump"},
		{"gateway", topicGatewayClaim, `{"fan":{"secretKey":"hush"}}`, "fan"},
	} {
		for _, try := range []struct {
			secret string
			want   provision.Verdict
		}{{"guess", provision.Refused}, {"hush", provision.Granted}} {
			c := f.login(v311, offer.token)
			c.publish(1, 1, offer.topic, offer.body)
			c.expect(puback(1))
			_, verdict, err := f.Provisioning.Claim(t.Context(), owner, offer.device, fmt.Appendf(nil, `{"secretKey":%q}`, try.secret))
			if verdict != try.want || err != nil {
				t.Errorf("claiming %s with %q gives %s, %v", offer.device, try.secret, verdict, err)
			}
		}
	}
	f.wantPayloads("")
}

func TestFirmwareIsDownloadedInChunksOrWhole(t *testing.T) {
	f, image := overTCP(t), strings.Repeat("0123456", 20_000)
	pump := must(f.Entities.Devices.Get(t.Context(), f.admin, f.id("pump")))
	pump.FirmwareID = must(f.Entities.OTAPackages.Save(t.Context(), f.admin, entity.OTAPackage{ProfileID: pump.ProfileID, Type: entity.Firmware, Title: "boot", Release: "2"})).ID
	must(f.Entities.UploadOTA(t.Context(), f.admin, pump.FirmwareID, entity.OTAUpload{
		Name: "boot.bin", ContentType: "a/b", Content: strings.NewReader(image), Checksum: func() (string, string, error) { return "SHA256", "", nil },
	}))
	must(f.Entities.Devices.Save(t.Context(), f.admin, pump))

	c := f.login(v311, "pump")
	c.subscribe(0, topicFirmwareChunk)
	for _, test := range []struct{ path, size, want string }{
		{"1/chunk/0", "60000", image[:60_000]}, {"1/chunk/1", "", image[60_000:120_000]}, {"1/chunk/2", "60000", image[120_000:]},
		{"1/chunk/3", "60000", ""}, {"2/chunk/0", "", image},
	} {
		c.publish(0, 0, "v2/fw/request/"+test.path, test.size)
		c.expect(publishPacket(v311, 0, 0, "v2/fw/response/"+test.path, test.want))
	}
	other := f.login(v311, "fan")
	other.publish(0, 0, "v2/fw/request/1/chunk/0", "100")
	other.expect(publishPacket(v311, 1, 1, topicFirmwareError, "NOT_FOUND"))
}
