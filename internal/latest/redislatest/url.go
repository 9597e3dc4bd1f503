package redislatest

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

var (
	schemePattern = regexp.MustCompile(`^redis(s?)(?:\+(sentinel|cluster))?://`)
	hostPattern   = regexp.MustCompile(`^(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?$`)
)

// parseURL takes the URL apart by hand, as net/url knows no lists of hosts.
// Its errors quote nothing, since a password may be in any part of a bad URL.
func parseURL(options Options) (*redis.UniversalOptions, error) {
	scheme := schemePattern.FindStringSubmatch(options.URL)
	if scheme == nil {
		return nil, errors.New("it must begin with redis://, redis+sentinel:// or redis+cluster:// (for TLS, rediss in place of redis)")
	}
	secure, mode := scheme[1] != "", scheme[2]
	parsed := &redis.UniversalOptions{IsClusterMode: mode == "cluster"}
	if secure {
		parsed.TLSConfig = cmp.Or(options.TLS.Clone(), &tls.Config{})
	}
	rest, query, _ := strings.Cut(options.URL[len(scheme[0]):], "?")
	at := strings.LastIndex(rest, "@")
	hosts, path, _ := strings.Cut(rest[at+1:], "/")
	return parsed, cmp.Or(
		setLogin(parsed, rest[:max(at, 0)]), setHosts(parsed, mode, hosts), setPath(parsed, mode, path), setQuery(parsed, mode, query))
}

func setLogin(parsed *redis.UniversalOptions, login string) error {
	user, password, paired := strings.Cut(login, ":")
	if !paired { // as redis-cli reads it
		user, password = "", user
	}
	var userErr, passwordErr error
	parsed.Username, userErr = url.PathUnescape(user)
	parsed.Password, passwordErr = url.PathUnescape(password)
	if userErr != nil || passwordErr != nil {
		return errors.New("write % in the user or password as %25")
	}
	return nil
}

func setHosts(parsed *redis.UniversalOptions, mode, hosts string) error {
	for host := range strings.SplitSeq(hosts, ",") {
		switch match := hostPattern.FindStringSubmatch(host); {
		case match == nil:
			return errors.New("each host must be HOST or HOST:PORT, and ? in a password must be written %3F")
		case match[1] != "":
		case mode == "sentinel":
			host += ":26379"
		default:
			host += ":6379"
		}
		parsed.Addrs = append(parsed.Addrs, host)
	}
	if mode == "" && len(parsed.Addrs) > 1 {
		return errors.New("several hosts need redis+sentinel:// or redis+cluster://")
	}
	return nil
}

func setPath(parsed *redis.UniversalOptions, mode, path string) error {
	if mode == "sentinel" {
		if parsed.MasterName, path, _ = strings.Cut(path, "/"); parsed.MasterName == "" {
			return errors.New("name the master, as in redis+sentinel://HOST/mymaster")
		}
	}
	database, err := strconv.ParseUint(cmp.Or(path, "0"), 10, 16)
	if err != nil || mode == "cluster" && database != 0 {
		return errors.New("the database must be a number, and 0 in a cluster")
	}
	parsed.DB = int(database)
	return nil
}

func setQuery(parsed *redis.UniversalOptions, mode, query string) error {
	values, err := url.ParseQuery(query)
	if mode == "sentinel" {
		parsed.SentinelUsername, parsed.SentinelPassword = values.Get("sentinel_username"), values.Get("sentinel_password")
		values.Del("sentinel_username")
		values.Del("sentinel_password")
	}
	if err != nil || len(values) > 0 {
		return errors.New("its only parameters are sentinel_username and sentinel_password, for redis+sentinel://")
	}
	return nil
}
