package cmd

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/millrace/millrace/internal/app/apptest"
)

// asMillrace makes the test binary act as the real one.
const asMillrace = "RUN_AS_MILLRACE"

func TestMain(m *testing.M) {
	if os.Getenv(asMillrace) != "" {
		Main()
		return
	}
	os.Exit(m.Run())
}

func millrace(t *testing.T, env []string, args ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), os.Args[0], args...)
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "MILLRACE_") {
			command.Env = append(command.Env, variable)
		}
	}
	command.Env = append(append(command.Env, asMillrace+"=1"), env...)
	return command
}

// expectOutput runs a command to its end.
func expectOutput(t *testing.T, command *exec.Cmd, succeeds bool, parts ...string) string {
	t.Helper()
	output, err := command.CombinedOutput()
	if (err == nil) != succeeds {
		t.Fatalf("%v: %v\n%s", command.Args[1:], err, output)
	}
	for _, part := range parts {
		if !bytes.Contains(output, []byte(part)) {
			t.Fatalf("%v: the output lacks %q:\n%s", command.Args[1:], part, output)
		}
	}
	return string(output)
}

// process is a server of its own, on free ports.
type process struct {
	*apptest.Server
	t         *testing.T
	data      string
	env, args []string
	command   *exec.Cmd
	ended     chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

func startProcess(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	p := &process{Server: &apptest.Server{T: t}, t: t, data: filepath.Join(t.TempDir(), "data"), env: env, args: args}
	p.start()
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			t.Logf("the server's last output:\n%s", p.printed())
		}
	})
	return p
}

var bannerAddresses = regexp.MustCompile(`HTTP +http://(\S+)\s+MQTT +(\S+)\n`)

func (p *process) start() {
	p.t.Helper()
	p.output.Reset()
	command := millrace(p.t, p.env, append([]string{"serve", "--data", p.data, "--http", "127.0.0.1:0", "--mqtt", "127.0.0.1:0"}, p.args...)...)
	command.Stdout, command.Stderr = p, p
	if err := command.Start(); err != nil {
		p.t.Fatal(err)
	}
	ended := make(chan struct{})
	p.command, p.ended = command, ended
	go func() { _ = command.Wait(); close(ended) }()
	apptest.Eventually(p.t, "the server is up", func() bool {
		select {
		case <-ended:
			p.t.Fatalf("the server has ended:\n%s", p.printed())
		default:
		}
		return bannerAddresses.MatchString(p.printed())
	})
	addresses := bannerAddresses.FindStringSubmatch(p.printed())
	p.HTTP, p.MQTT, p.Key = addresses[1], addresses[2], p.readFile(adminKeyFile)
}

func (p *process) readFile(name string) string {
	content, err := os.ReadFile(filepath.Join(p.data, name))
	if err != nil {
		p.t.Fatal(err)
	}
	return string(content)
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

func (p *process) printed() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// kill is SIGKILL.
func (p *process) kill() {
	_ = p.command.Process.Kill()
	<-p.ended
}

func (p *process) stop() {
	p.t.Helper()
	if err := p.command.Process.Signal(syscall.SIGTERM); err != nil {
		p.t.Skipf("no SIGTERM here: %v", err)
	}
	if <-p.ended; !p.command.ProcessState.Success() {
		p.t.Fatalf("the server ended with %v", p.command.ProcessState)
	}
}

// client runs a command that talks to the server.
func (p *process) client(name string, args ...string) *exec.Cmd {
	return millrace(p.t, nil, append([]string{name, "--server", "http://" + p.HTTP, "--data", p.data}, args...)...)
}

func writeConfig(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "millrace.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
