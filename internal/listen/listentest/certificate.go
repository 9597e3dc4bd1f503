// Package listentest makes certificates for tests.
package listentest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Pair is a self-signed certificate for 127.0.0.1, and its key.
type Pair struct {
	tls.Certificate
	CertFile, KeyFile string
}

// NewPair makes one that expires after lifetime, which may be negative.
func NewPair(t testing.TB, name string, lifetime time.Duration) Pair {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	write := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), name+".pem")
		check(os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return file
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().Add(lifetime),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(err)
	pair := Pair{CertFile: write("CERTIFICATE", certificate), KeyFile: write("PRIVATE KEY", private)}
	pair.Certificate, err = tls.LoadX509KeyPair(pair.CertFile, pair.KeyFile)
	check(err)
	return pair
}

// Trusted is the settings of a client that trusts only this certificate.
func (p Pair) Trusted() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(p.Leaf)
	return &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}
}
