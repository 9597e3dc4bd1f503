package listen

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// rereadAfter keeps a storm of handshakes off the disk.
const rereadAfter = time.Second

// Certificate is the server's certificate and key, and follows their files.
type Certificate struct {
	chainFile, keyFile string

	mu      sync.Mutex
	current *tls.Certificate
	readAt  time.Time
	// complaint is the failure that was logged last.
	complaint string
}

// LoadCertificate reads two PEM files, which may be the same one.
func LoadCertificate(chainFile, keyFile string) (*Certificate, error) {
	c := &Certificate{chainFile: chainFile, keyFile: keyFile, readAt: time.Now()}
	var err error
	if c.current, err = c.read(); err != nil {
		return nil, err
	}
	return c, nil
}

// Check describes the certificate in use, and fails if it is out of date.
func (c *Certificate) Check() (string, error) {
	leaf := c.latest().Leaf
	until := leaf.NotAfter.Format(time.RFC3339)
	switch now := time.Now(); {
	case now.After(leaf.NotAfter):
		return "", fmt.Errorf("the certificate in %s expired at %s: renew it", c.chainFile, until)
	case now.Before(leaf.NotBefore):
		return "", fmt.Errorf("the certificate in %s is not valid before %s: check this machine's clock", c.chainFile, leaf.NotBefore.Format(time.RFC3339))
	}
	names := slices.Clone(leaf.DNSNames)
	for _, address := range leaf.IPAddresses {
		names = append(names, address.String())
	}
	if len(names) == 0 {
		names = []string{leaf.Subject.String()}
	}
	return fmt.Sprintf("%s, for %s, until %s", c.chainFile, strings.Join(names, " "), until), nil
}

func (c *Certificate) forHandshake(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return c.latest(), nil
}

// latest keeps the last good pair while the files are bad, as they are halfway through a renewal.
func (c *Certificate) latest() *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) < rereadAfter {
		return c.current
	}
	c.readAt = time.Now()
	fresh, err := c.read()
	if err != nil {
		if err.Error() != c.complaint {
			slog.Warn("keeping the former TLS certificate", "error", err)
		}
		c.complaint = err.Error()
		return c.current
	}
	if !fresh.Leaf.Equal(c.current.Leaf) {
		slog.Info("using a new TLS certificate", "file", c.chainFile, "until", fresh.Leaf.NotAfter)
	}
	c.current, c.complaint = fresh, ""
	return fresh
}

func (c *Certificate) read() (*tls.Certificate, error) {
	chain, err := readPEM(c.chainFile, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	key, err := readPEM(c.keyFile, "PRIVATE KEY")
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	switch {
	case err == nil:
		return &pair, nil
	case bytes.Contains(key, []byte("ENCRYPTED")):
		return nil, fmt.Errorf("the key in %s has a passphrase: write a copy without one, with openssl pkey -in %[1]s -out NEW", c.keyFile)
	default:
		return nil, fmt.Errorf("%s and %s are not a pair: put the server's own certificate first, and give the key it was made for (%w)", c.chainFile, c.keyFile, err)
	}
}

func readPEM(file, kind string) ([]byte, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; give the path of a PEM file that this user may read", file, errors.Unwrap(err))
	}
	if !bytes.Contains(text, []byte(kind+"-----")) {
		return nil, fmt.Errorf("%s holds no %s in PEM form: give a file with a -----BEGIN %s----- block", file, strings.ToLower(kind), kind)
	}
	return text, nil
}
