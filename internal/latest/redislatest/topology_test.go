package redislatest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/redis/go-redis/v9"

	"github.com/millrace/millrace/internal/servertest"
)

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	check(t, listener.Close())
	return portOf(listener.Addr().String())
}

func expectNotification(t *testing.T, store *Store) {
	await := listen(t, store)
	await()
	check(t, store.Notify(t.Context()))
	await()
}

func TestCluster(t *testing.T) {
	t.Parallel()
	var nodes []*servertest.Server
	for _, slots := range [][2]int{{0, 1999}, {2000, 9999}, {10000, 16383}} {
		bus := freePort(t)
		node, _, r := start(t, "--cluster-enabled", "yes", "--cluster-port", bus)
		check(t, r.Do(t.Context(), "cluster", "addslotsrange", slots[0], slots[1]).Err())
		for _, other := range nodes {
			check(t, readerOf(t, other).Do(t.Context(), "cluster", "meet", "127.0.0.1", portOf(node.Address), bus).Err())
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		r := readerOf(t, node)
		eventually(t, func() error {
			info, err := r.ClusterInfo(t.Context()).Result()
			return contains(info, err, "cluster_state:ok")
		})
	}
	store, r := open(t, "redis+cluster://"+nodes[0].Address+","+nodes[1].Address), readerOf(t, nodes...)
	description, err := store.Check(t.Context())
	check(t, contains(description, err, "a cluster of 3 masters"))
	runContract(t, store, r)
	expectNotification(t, store)

	devices := newFleet(200)
	check(t, devices.report(t.Context(), store, 1))
	for _, node := range nodes {
		check(t, readerOf(t, node).FlushAll(t.Context()).Err())
		r.await(t, devices)
	}
	nodes[2].Kill()
	if err := devices.report(t.Context(), store, 2); err == nil {
		t.Error("Write() succeeded without one of the masters")
	}
	nodes[2].Start()
	r.await(t, devices)
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	master, _, first := start(t, "--repl-diskless-sync-delay", "0")
	_, _, second := start(t, "--replicaof", "127.0.0.1", portOf(master.Address))
	eventually(t, func() error {
		info, err := first.Info(t.Context(), "replication").Result()
		return contains(info, err, "state=online")
	})
	sentinel := startSentinel(t, portOf(master.Address), "requirepass "+secret)
	watcher := redis.NewSentinelClient(&redis.Options{Addr: sentinel.Address, Password: secret})
	defer watcher.Close()
	eventually(t, func() error {
		replicas, err := watcher.Replicas(t.Context(), "plant").Result()
		return contains(fmt.Sprint(replicas), err, "master-link-status:ok")
	})

	store := open(t, "redis+sentinel://"+sentinel.Address+"/plant?sentinel_password="+secret)
	runContract(t, store, first)
	devices := newFleet(20)
	check(t, devices.report(t.Context(), store, 1))
	second.await(t, devices)

	// The replica misses the last write, and then takes over.
	check(t, second.ConfigSet(t.Context(), "masterauth", "wrong").Err())
	check(t, first.ClientKillByFilter(t.Context(), "type", "replica").Err())
	check(t, devices.report(t.Context(), store, 2))
	master.Kill()
	second.await(t, devices)
	check(t, devices.report(t.Context(), store, 3))
	expectNotification(t, store)
}

func TestClusterAndSentinelOverTLS(t *testing.T) {
	t.Parallel()
	secure := servertest.StartSecure(t, servertest.Redis) // for its certificate
	// settings opens a TLS port beside the plain one, on which the test reads.
	settings := func() (port string, lines []string) {
		port = freePort(t)
		return port, []string{
			"tls-port " + port, "tls-auth-clients no", "tls-replication yes", "tls-cluster yes", "tls-ca-cert-file " + secure.CAFile,
			"tls-cert-file " + secure.CAFile, "tls-key-file " + filepath.Join(filepath.Dir(secure.CAFile), "key.pem"),
		}
	}
	startTLS := func(args ...string) (string, reader) {
		port, lines := settings()
		for _, line := range lines {
			args = append(args, strings.SplitN("--"+line, " ", 2)...)
		}
		_, _, r := start(t, append(args, "--user", "millrace", "on", ">"+secret, "~*", "&*", "+@all")...)
		return port, r
	}
	nodePort, node := startTLS("--cluster-enabled", "yes", "--cluster-port", freePort(t), "--cluster-announce-ip", "127.0.0.1")
	check(t, node.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	masterPort, master := startTLS()
	sentinelPort, lines := settings()
	startSentinel(t, masterPort, lines...)

	for url, r := range map[string]reader{
		"rediss+cluster://millrace:" + secret + "@127.0.0.1:" + nodePort:                 node,
		"rediss+sentinel://millrace:" + secret + "@127.0.0.1:" + sentinelPort + "/plant": master,
	} {
		store, devices := openOn(t, Options{URL: url, TLS: secure.TLS()}, openLocal(t, vfs.NewMem())), newFleet(5)
		eventually(t, func() error { return devices.report(t.Context(), store, 1) })
		r.await(t, devices)
		expectNotification(t, store)
	}
}

func startSentinel(t *testing.T, masterPort string, settings ...string) *servertest.Server {
	config := filepath.Join(t.TempDir(), "sentinel.conf")
	settings = append(settings, "sentinel monitor plant 127.0.0.1 "+masterPort+" 1", "sentinel down-after-milliseconds plant 2000")
	check(t, os.WriteFile(config, []byte(strings.Join(settings, "\n")), 0o600))
	return servertest.Start(t, servertest.Redis, "--sentinel", config)
}
