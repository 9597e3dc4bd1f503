package redislatest

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/redis/go-redis/v9"

	"github.com/millrace/millrace/internal/servertest"
)

const secret = servertest.Password

func TestURLs(t *testing.T) {
	for url, want := range map[string]string{
		"redis://cache":                    `[cache:6379] db 0 login "" ""`,
		"redis://word@[::1]:7000/":         `[[::1]:7000] db 0 login "" "word"`,
		"rediss://mill:p@s/s%3F@cache:1/3": `[cache:1] db 3 login "mill" "p@s/s?" TLS`,
		"rediss+cluster://:word@a:7000,b":  `[a:7000 b:6379] db 0 login "" "word" TLS cluster`,
		"rediss+sentinel://a,b:1/plant/2?sentinel_username=u&sentinel_password=p@": `[a:26379 b:1] db 2 login "" "" TLS plant u p@`,
	} {
		o, err := parseURL(Options{URL: url})
		check(t, err)
		got := fmt.Sprintf("%v db %d login %q %q", o.Addrs, o.DB, o.Username, o.Password)
		if o.TLSConfig != nil {
			got += " TLS"
		}
		if o.IsClusterMode {
			got += " cluster"
		}
		if got = strings.TrimSpace(strings.Join([]string{got, o.MasterName, o.SentinelUsername, o.SentinelPassword}, " ")); got != want {
			t.Errorf("%s gave %s; want %s", url, got, want)
		}
	}
}

func TestBadURLsAreRefusedWithoutTheirPassword(t *testing.T) {
	for _, url := range []string{
		"mill:$@cache", "http://mill:$@cache", "redis://mill:$", "redis://mill:$%zz@cache", "redis://mill:$?x@cache", "redis://:$@",
		"redis://cache/$", "redis://cache?password=$", "redis://:$@a,b", "redis+sentinel://:$@a", "redis+cluster://:$@a/1",
	} {
		if _, err := Open(Options{URL: strings.Replace(url, "$", secret, 1)}, nil); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("Open(%s) = %v; want an error without the password", url, err)
		}
	}
}

func FuzzURL(f *testing.F) {
	f.Add("rediss+sentinel://u:p@a:1,[::1]/plant/2?sentinel_password=p")
	f.Fuzz(func(t *testing.T, url string) {
		if o, err := parseURL(Options{URL: url}); err == nil && (len(o.Addrs) == 0 || strings.Contains(fmt.Sprint(o.Addrs), "@")) {
			t.Errorf("%q gave the hosts %q", url, o.Addrs)
		}
	})
}

type logBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(line)
}

func TestTLSAndPasswords(t *testing.T) {
	server := servertest.StartSecure(t, servertest.Redis)
	var log logBuffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	r := reader{redis.NewClient(&redis.Options{Addr: server.Address, Username: "millrace", Password: secret, TLSConfig: server.TLS()})}
	defer r.Close()
	check(t, r.Do(t.Context(), "acl", "setuser", "viewer", "on", ">"+secret, "~*", "+@read", "+@connection").Err())
	// The rights that docs/redis.md asks for.
	check(t, r.Do(t.Context(), "acl", "setuser", "least", "on", ">"+secret, "~millrace:*", "&millrace:*",
		"+@read", "+@write", "+@pubsub", "+@connection", "-@dangerous", "+info", "+client|list", "+client|kill").Err())
	at := secret + "@" + server.Address

	for want, options := range map[string]Options{
		"check the user and password": {URL: "rediss://millrace:wrong" + at, TLS: server.TLS()},
		"give the user the rights":    {URL: "rediss://viewer:" + at, TLS: server.TLS()},
		"trust the authority":         {URL: "rediss://millrace:" + at},
		"whether it wants rediss://":  {URL: "redis://millrace:" + at},
	} {
		store := openOn(t, options, openLocal(t, vfs.NewMem()))
		_, checkErr := store.Check(t.Context())
		for _, err := range []error{checkErr, newFleet(1).report(t.Context(), store, 1)} {
			if text := fmt.Sprint(err); !strings.Contains(text, want) || !strings.Contains(text, server.Address) || strings.Contains(text, secret) {
				t.Errorf("got the error %q; want %q, the host and no password", text, want)
			}
		}
		check(t, store.Close())
	}

	options := Options{URL: "rediss://least:" + at, TLS: server.TLS()}
	description, err := openOn(t, options, nil).Check(t.Context())
	check(t, contains(description, err, "Redis "))
	if keys, err := r.DBSize(t.Context()).Result(); keys != 0 || err != nil {
		t.Errorf("Check() left %d keys, %v", keys, err)
	}
	store, devices := openOn(t, options, openLocal(t, vfs.NewMem())), newFleet(3)
	check(t, devices.report(t.Context(), store, 1))
	check(t, r.FlushAll(t.Context()).Err())
	r.await(t, devices)
	expectNotification(t, store)
	log.Lock()
	defer log.Unlock()
	if text := log.text.String(); strings.Contains(text, secret) {
		t.Errorf("the log has the password:\n%s", text)
	}
}
