package servertest

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/listen/listentest"
)

// Password is that of every secure server. Tests look for it where it must not be.
const Password = "Sluice7gate"

// TLS trusts a secure server.
func (s *Server) TLS() *tls.Config {
	certificate, err := os.ReadFile(s.CAFile)
	check(s.t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(certificate)
	return config
}

// writeCertificate makes a self-signed cert.pem for 127.0.0.1, with key.pem beside it.
func writeCertificate(t testing.TB) string {
	pair, dir := listentest.NewPair(t, "test server", 24*time.Hour), t.TempDir()
	check(t, os.Rename(pair.KeyFile, filepath.Join(dir, "key.pem")))
	check(t, os.Rename(pair.CertFile, filepath.Join(dir, "cert.pem")))
	return filepath.Join(dir, "cert.pem")
}
