package listen_test

import (
	"crypto/tls"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/internal/listen"
	"github.com/millrace/millrace/internal/listen/listentest"
)

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v; want an error with %q", err, part)
		}
	}
}

func overwrite(t *testing.T, file string, text []byte) string {
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestRenewedCertificateIsServed(t *testing.T) {
	old, certificate := serverPair(t)
	listener, renewed := open(t, listen.Options{Certificate: certificate}), listentest.NewPair(t, "renewed", time.Hour)
	overwrite(t, old.CertFile, must(os.ReadFile(renewed.CertFile)))
	overwrite(t, old.KeyFile, must(os.ReadFile(renewed.KeyFile)))
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		client, server := connect(t, listener, net.Dialer{})
		go func() { _, _ = io.Copy(io.Discard, server) }()
		if err := tls.Client(client, renewed.Trusted()).Handshake(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestHalfARenewalKeepsTheOldCertificate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, certificate := serverPair(t)
		renewed := listentest.NewPair(t, "renewed", 100*time.Hour)
		overwrite(t, old.CertFile, must(os.ReadFile(renewed.CertFile)))
		time.Sleep(2 * time.Hour)
		_, err := certificate.Check()
		wantError(t, err, old.CertFile, "expired", "renew it")

		overwrite(t, old.KeyFile, must(os.ReadFile(renewed.KeyFile)))
		time.Sleep(time.Second)
		if got, err := certificate.Check(); !strings.Contains(got, "for 127.0.0.1, until 2000-01-05") {
			t.Errorf("Check() = %q, %v", got, err)
		}
	})
}

func TestBadCertificateFilesAreNamedWithTheFix(t *testing.T) {
	pair, other := listentest.NewPair(t, "ours", time.Hour), listentest.NewPair(t, "other", time.Hour)
	in := func(name string) string { return filepath.Join(t.TempDir(), name) }
	locked := strings.ReplaceAll(string(must(os.ReadFile(pair.CertFile))), "CERTIFICATE", "ENCRYPTED PRIVATE KEY")
	for _, c := range [][4]string{
		{in("missing.pem"), pair.KeyFile, "missing.pem", "may read"},
		{overwrite(t, in("binary.der"), pair.Leaf.Raw), pair.KeyFile, "binary.der", "BEGIN CERTIFICATE"},
		{pair.CertFile, other.CertFile, other.CertFile, "BEGIN PRIVATE KEY"},
		{pair.CertFile, other.KeyFile, other.KeyFile, "not a pair"},
		{pair.CertFile, overwrite(t, in("locked.key"), []byte(locked)), "locked.key", "passphrase"},
	} {
		_, err := listen.LoadCertificate(c[0], c[1])
		wantError(t, err, c[2:]...)
	}
	both := overwrite(t, in("both.pem"), append(must(os.ReadFile(pair.KeyFile)), must(os.ReadFile(pair.CertFile))...))
	if _, err := listen.LoadCertificate(both, both); err != nil {
		t.Errorf("one file with both: %v", err)
	}
}
