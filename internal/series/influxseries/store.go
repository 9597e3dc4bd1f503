// Package influxseries keeps the time series in InfluxDB 1.8 or 2.x. docs/influxdb.md has the layout.
package influxseries

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/series"
)

// The longest that a call takes, whatever its context allows.
const (
	checkTimeout = 10 * time.Second
	writeTimeout = time.Minute
	readTimeout  = 2 * time.Minute
)

// Options says where the server is.
type Options struct {
	// On 1.x, Token is user:password, Org is not used, and Bucket is database or database/policy.
	URL, Token, Org, Bucket string
	// TLS may be nil.
	TLS *tls.Config
}

// Store implements series.Store. No other Store may write the same entities while it is open.
type Store struct {
	server   *server
	frontier *frontier
	suspects suspects
	gate     gate
}

var _ series.Store = (*Store)(nil)

// Open checks the options. It does not call the server.
func Open(options Options) (*Store, error) {
	server, err := newServer(options)
	if err != nil {
		return nil, err
	}
	return &Store{server: server, frontier: newFrontier()}, nil
}

// Check proves that the account can read and write, without storing a point, and gives the server's version.
func (s *Store) Check(ctx context.Context) (description string, err error) {
	var version string
	err = s.call(ctx, checkTimeout, func(ctx context.Context) (err error) {
		if err := s.server.write(ctx, "# check"); err != nil {
			return err
		}
		version, err = s.server.query(ctx, fmt.Sprintf("SELECT %s FROM %s WHERE time = 0", quoteName(aheadField), from), ignoreTable)
		return err
	})
	if err != nil {
		return "", err
	}
	if version == "" || version == "unknown" { // as one built from source says
		version = "of unknown version"
	}
	return fmt.Sprintf("InfluxDB %s, bucket %s", strings.TrimPrefix(version, "v"), s.server.options.Bucket), nil
}

// Close implements series.Store.
func (s *Store) Close() error {
	s.server.client.CloseIdleConnections()
	return nil
}

// call runs work under a deadline, and once more if the database had to be created.
func (s *Store) call(ctx context.Context, timeout time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := work(ctx)
	if answer, ok := errors.AsType[*answerError](err); ok && answer.lacksDatabase() {
		if err = s.server.createDatabase(ctx); err == nil {
			err = work(ctx)
		}
	}
	if err != nil {
		return fmt.Errorf("InfluxDB at %s: %w", s.server.address.Host, err)
	}
	return nil
}
