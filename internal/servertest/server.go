// Package servertest runs real servers for tests, through scripts/servers.sh.
// Tests that ask for one are skipped unless MILLRACE_TEST_SERVERS is set; then a missing server fails them.
package servertest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The servers that the script knows.
const (
	Postgres  = "postgres"
	Influx    = "influx"
	Redis     = "redis"
	Mongo     = "mongo"
	Mosquitto = "mosquitto"
)

const startTimeout = time.Minute

// Server is one process on a loopback port, with data that lasts until the test ends.
type Server struct {
	Address string
	// CAFile is set for a secure server. It wants TLS, and the user millrace with Password.
	CAFile string

	t         testing.TB
	name, dir string
	args      []string
	command   *exec.Cmd
	ended     chan struct{}
}

// Start runs a server. Further arguments go to redis-server.
func Start(t testing.TB, name string, args ...string) *Server {
	t.Helper()
	s := prepare(t, name, args)
	s.Start()
	return s
}

// StartSecure runs a server that wants TLS and a password.
func StartSecure(t testing.TB, name string) *Server {
	t.Helper()
	s := prepare(t, name, nil)
	s.CAFile = writeCertificate(t)
	s.Start()
	return s
}

func prepare(t testing.TB, name string, args []string) *Server {
	t.Helper()
	if os.Getenv("MILLRACE_TEST_SERVERS") == "" {
		t.Skip("needs real servers: run scripts/servers.sh install, and set MILLRACE_TEST_SERVERS=1")
	}
	dir, err := os.MkdirTemp("", "millrace-"+name) //nolint:usetesting // PostgreSQL's user could not enter t.TempDir
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	check(t, listener.Close())
	s := &Server{Address: listener.Addr().String(), t: t, name: name, dir: dir, args: args}
	t.Cleanup(func() {
		s.Kill()
		check(t, os.RemoveAll(dir))
	})
	return s
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// URL is what Millrace is given for a server that is not secure, at its own address or a proxy's.
func (s *Server) URL(address string) string {
	return fmt.Sprintf(map[string]string{
		Postgres: "postgres://millrace@%s/postgres", Influx: "http://%s", Redis: "redis://%s", Mongo: "mongodb://%s", Mosquitto: "mqtt://%s",
	}[s.name], address)
}

// Start runs a server that has been killed again, on the same port and data.
func (s *Server) Start() {
	s.t.Helper()
	_, port, _ := net.SplitHostPort(s.Address)
	logPath := filepath.Join(s.dir, "server.log")
	log, err := os.Create(logPath)
	check(s.t, err)
	defer log.Close()
	command := exec.Command(script(s.t), append([]string{"run", s.name, s.dir, port}, s.args...)...)
	if command.Stdout, command.Stderr = log, log; s.CAFile != "" {
		command.Env = append(os.Environ(), "CERTIFICATES="+filepath.Dir(s.CAFile), "PASSWORD="+Password)
	}
	check(s.t, command.Start())
	ended := make(chan struct{})
	s.command, s.ended = command, ended
	go func() { _ = command.Wait(); close(ended) }()

	for deadline := time.After(startTimeout); !s.ready(logPath); {
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-ended:
		case <-deadline:
		}
		output, _ := os.ReadFile(logPath)
		s.t.Fatalf("%s did not start:\n%s", s.name, output)
	}
}

// script asks go for the module's root, which a build with -trimpath does not know.
func script(t testing.TB) string {
	t.Helper()
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	check(t, err)
	return filepath.Join(filepath.Dir(strings.TrimSpace(string(goMod))), "scripts", "servers.sh")
}

func (s *Server) ready(logPath string) bool {
	if s.name == Postgres { // it listens before it has recovered
		output, _ := os.ReadFile(logPath)
		return strings.Contains(string(output), "ready to accept connections")
	}
	conn, err := net.Dial("tcp", s.Address)
	return err == nil && conn.Close() == nil
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.name == Postgres {
		s.signal(syscall.SIGQUIT) // which, unlike SIGKILL, also ends its other processes
	} else {
		s.signal(syscall.SIGKILL)
	}
}

// Stop lets the server shut down in order.
func (s *Server) Stop() { s.signal(syscall.SIGINT) }

func (s *Server) signal(signal os.Signal) {
	if s.command != nil {
		_ = s.command.Process.Signal(signal) // it may have ended
		<-s.ended
	}
}
