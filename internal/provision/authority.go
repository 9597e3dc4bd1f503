package provision

import (
	"cmp"
	"crypto/x509"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/model"
)

const (
	authorityField = settingsPath + ".provisionDeviceSecret"
	patternField   = settingsPath + ".certificateRegExPattern"
)

// authority is a CA that vouches for devices, and the way to their names.
type authority struct {
	certificate *x509.Certificate
	pattern     *regexp.Regexp
}

func parseAuthority(certificate, pattern string) (*authority, error) {
	parsed, err := parseFirstCertificate(certificate)
	switch {
	case err != nil:
		return nil, model.Invalidf("%s must hold the certificate of a CA, in PEM", authorityField)
	case parsed.Version >= 3 && !parsed.IsCA:
		return nil, model.Invalidf("%s is not a CA's certificate: give the one that signs those of the devices", authorityField)
	}
	compiled, err := regexp.Compile(cmp.Or(pattern, "(.*)"))
	switch {
	case err != nil:
		return nil, model.Invalidf("%s: %.200v", patternField, err)
	case compiled.NumSubexp() == 0:
		return nil, model.Invalidf("%s needs a group in brackets around the device's name, as in (.*)", patternField)
	}
	return &authority{parsed, compiled}, nil
}

// parseFirstCertificate needs no PEM markers, since ThingsBoard's exports may lack them.
func parseFirstCertificate(pem string) (*x509.Certificate, error) {
	first, _, _ := strings.Cut(pem, "-----END CERTIFICATE-----")
	if _, body, marked := strings.Cut(first, "-----BEGIN CERTIFICATE-----"); marked {
		first = body
	}
	der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(first), ""))
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

// publicKeyOf identifies a CA, however often its certificate is issued again.
func publicKeyOf(certificate *x509.Certificate) string {
	return string(certificate.RawSubjectPublicKeyInfo)
}

// deviceName is empty if the certificate names none.
func (a *authority) deviceName(leaf *x509.Certificate) string {
	if match := a.pattern.FindStringSubmatch(leaf.Subject.CommonName); match != nil {
		return strings.TrimSpace(match[1])
	}
	return ""
}

// checkAuthority judges a CA that is new to its profile.
func (ps *policies) checkAuthority(next *policy) error {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	certificate := next.authority.certificate
	switch holder := ps.byAuthority[publicKeyOf(certificate)]; {
	case holder != nil && holder.profile.ID != next.profile.ID:
		return model.Invalidf("%s is the CA of another device profile: give each profile its own", authorityField)
	case holder != nil && holder.authority.certificate.Equal(certificate):
	case time.Now().After(certificate.NotAfter):
		return model.Invalidf("%s is a certificate that expired on %s: renew it", authorityField, certificate.NotAfter.Format(time.DateOnly))
	}
	return nil
}

// vouchingFor finds the policy whose CA is nearest to the leaf of a valid chain, or nil.
func (ps *policies) vouchingFor(chain []*x509.Certificate) (nearest *policy) {
	ps.mu.RLock()
	roots, byAuthority := ps.roots, ps.byAuthority
	ps.mu.RUnlock()
	if len(chain) == 0 || len(byAuthority) == 0 {
		return nil
	}
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	paths, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	if err != nil {
		return nil
	}
	slices.SortFunc(paths, func(a, b []*x509.Certificate) int { return len(a) - len(b) })
	for _, path := range paths {
		found := byAuthority[publicKeyOf(path[len(path)-1])]
		// A CA's certificate is public, so a tenant could name one of another's chain to draw its devices over.
		if nearest = cmp.Or(nearest, found); found.profile.TenantID != nearest.profile.TenantID {
			return nil
		}
	}
	return nearest
}
