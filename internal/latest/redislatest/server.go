package redislatest

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// exchangeTimeout bounds one exchange with Redis, none of which is large.
const exchangeTimeout = 3 * time.Second

// server is Redis in any of its three shapes.
type server struct {
	client redis.UniversalClient
	name   string
	// ownConnection finds this Store's connections in the answer to CLIENT LIST.
	ownConnection *regexp.Regexp
	// failures counts the writes that failed; fenced, those that can no longer arrive.
	failures, fenced atomic.Int64
}

// libraryLog keeps go-redis, which logs each failed attempt, off the standard error.
type libraryLog struct{}

func (libraryLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...), "store", "redis")
}

var quietLibrary = sync.OnceFunc(func() { redis.SetLogger(libraryLog{}) })

func newServer(options Options) (*server, error) {
	parsed, err := parseURL(options)
	if err != nil {
		return nil, fmt.Errorf("the Redis URL is not valid: %w", err)
	}
	quietLibrary()
	parsed.ClientName = "millrace-" + rand.Text()[:8]
	parsed.Protocol, parsed.DisableIdentity = 2, true
	parsed.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	parsed.ContextTimeoutEnabled = true
	parsed.DialTimeout, parsed.ReadTimeout, parsed.WriteTimeout = exchangeTimeout, exchangeTimeout, exchangeTimeout
	// One retry replaces a connection that Redis has closed.
	parsed.MaxRetries, parsed.DialerRetries = 1, 1
	parsed.Dialer = dialer(parsed.TLSConfig)
	return &server{
		client: redis.NewUniversalClient(parsed), name: "Redis at " + strings.Join(parsed.Addrs, ","),
		ownConnection: regexp.MustCompile(`(?m)^id=(\d+) .* name=` + parsed.ClientName + ` `),
	}, nil
}

// dialer obeys the context during a TLS handshake too, which the library's own does not.
func dialer(config *tls.Config) func(ctx context.Context, network, address string) (net.Conn, error) {
	plain := &net.Dialer{Timeout: exchangeTimeout}
	if config == nil {
		return plain.DialContext
	}
	return (&tls.Dialer{NetDialer: plain, Config: config}).DialContext
}

// exchange gives some commands a deadline, and their error the server's name.
func (s *server) exchange(ctx context.Context, commands func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	if err := commands(ctx); err != nil {
		return s.failed(err)
	}
	return nil
}

func (s *server) failed(err error) error {
	return fmt.Errorf("%s: %w%s", s.name, err, advice(err))
}

func advice(err error) string {
	var certificate *tls.CertificateVerificationError
	var network net.Error
	switch text := err.Error(); {
	case strings.Contains(text, "NOAUTH"), strings.Contains(text, "WRONGPASS"):
		return " (check the user and password in the URL)"
	case strings.Contains(text, "NOPERM"):
		return " (give the user the rights listed in docs/redis.md)"
	case strings.Contains(text, "READONLY"):
		return " (name the master, or use redis+sentinel://)"
	case strings.HasPrefix(text, "MOVED"):
		return " (use redis+cluster://)"
	case strings.HasPrefix(text, "OOM"):
		return " (raise maxmemory)"
	case errors.As(err, &certificate):
		return " (trust the authority that signed its certificate, and use a host name that is in it)"
	case errors.As(err, &network), errors.Is(err, io.EOF):
		return " (check that it runs, its address, and whether it wants rediss:// for TLS)"
	default:
		return ""
	}
}

// masters lists the nodes that take writes.
func (s *server) masters(ctx context.Context) (masters []*redis.Client, err error) {
	cluster, ok := s.client.(*redis.ClusterClient)
	if !ok {
		return []*redis.Client{s.client.(*redis.Client)}, nil
	}
	var mu sync.Mutex
	err = cluster.ForEachMaster(ctx, func(_ context.Context, master *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		masters = append(masters, master)
		return nil
	})
	return masters, err
}

// write sends a pipeline of changes.
func (s *server) write(ctx context.Context, changes redis.Pipeliner) error {
	if changes.Len() == 0 {
		return nil
	}
	return s.exchange(ctx, func(ctx context.Context) error {
		if err := s.fence(ctx); err != nil {
			return err
		}
		_, err := changes.Exec(ctx)
		if err != nil {
			s.failures.Add(1)
		}
		return err
	})
}

// fence has Redis close our connections after a failed write, whose commands
// may still be on their way and would otherwise land on newer values.
func (s *server) fence(ctx context.Context) error {
	failures := s.failures.Load()
	if failures == s.fenced.Load() {
		return nil
	}
	masters, err := s.masters(ctx)
	if err != nil {
		return err
	}
	for _, master := range masters {
		// A server that forbids CLIENT is used without the fence.
		if err := s.closeConnections(ctx, master); err != nil && !redis.IsPermissionError(err) && !redis.HasErrorPrefix(err, "unknown") {
			return err
		}
	}
	s.fenced.Store(failures)
	return nil
}

func (s *server) closeConnections(ctx context.Context, master *redis.Client) error {
	list, err := master.Do(ctx, "client", "list", "type", "normal").Text()
	if err != nil {
		return err
	}
	kills := master.Pipeline()
	for _, match := range s.ownConnection.FindAllStringSubmatch(list, -1) {
		kills.ClientKillByFilter(ctx, "id", match[1]) // spares the connection that asks
	}
	_, err = kills.Exec(ctx)
	return err
}

// eachKey visits each key that has the prefix, on every master.
func (s *server) eachKey(ctx context.Context, prefix string, visit func(key string) error) error {
	var masters []*redis.Client
	err := s.exchange(ctx, func(ctx context.Context) (err error) {
		masters, err = s.masters(ctx)
		return err
	})
	for _, master := range masters {
		for cursor, more := uint64(0), true; more && err == nil; more = cursor != 0 {
			var keys []string
			err = s.exchange(ctx, func(ctx context.Context) (err error) {
				keys, cursor, err = master.Scan(ctx, cursor, prefix+"*", commandFields).Result()
				return err
			})
			for i := 0; i < len(keys) && err == nil; i++ {
				err = visit(keys[i])
			}
		}
	}
	return err
}

// eachField visits the fields of a hash from a cursor on, a few at a time.
func (s *server) eachField(ctx context.Context, key string, cursor uint64, visit func(field, value string)) error {
	for more := true; more; more = cursor != 0 {
		var pairs []string
		err := s.exchange(ctx, func(ctx context.Context) (err error) {
			pairs, cursor, err = s.client.HScan(ctx, key, cursor, "", commandFields).Result()
			return err
		})
		if err != nil {
			return err
		}
		eachPair(pairs, visit)
	}
	return nil
}

func eachPair(pairs []string, visit func(field, value string)) {
	for i := 0; i+1 < len(pairs); i += 2 {
		visit(pairs[i], pairs[i+1])
	}
}
