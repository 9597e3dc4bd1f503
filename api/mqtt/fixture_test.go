package mqtt

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/device"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/platform"
	"github.com/millrace/millrace/internal/platform/platformtest"
	"github.com/millrace/millrace/internal/report"
)

const (
	telemetry      = "v1/devices/me/telemetry"
	maxReportBytes = 100_000
	patience       = 20 * time.Second
)

// plant is the real services, with a pump, a fan and a gateway. Each device's token is its name.
type plant struct {
	*platform.Platform
	admin    auth.Caller
	sessions sessionStore
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newPlant(t testing.TB) *plant {
	foundation := platformtest.Foundation(t)
	p := &plant{Platform: platformtest.Open(t, foundation), sessions: sessionTable{foundation.DB}}
	p.admin = auth.Internal(must(p.Entities.CreateTenant(t.Context(), "Quarry")))
	for name, info := range map[string]string{"pump": `{}`, "fan": `{}`, "gateway": `{"gateway":true}`} {
		must(p.Entities.Devices.Save(t.Context(), p.admin, entity.Device{Name: name, AccessToken: name, AdditionalInfo: []byte(info)}))
	}
	return p
}

func (p *plant) id(name string) uuid.UUID { return p.Entities.Directory.DeviceByToken(name).ID }

// slowJournal commits at once, unless a test holds the commit back.
type slowJournal struct {
	journal.Journal // only its writing side is used

	mu      sync.Mutex
	raws    []report.Raw
	held    *journal.Commit
	refusal error
	// gate, if set before the first report, must be closed for Append to go on.
	gate chan struct{}
}

func (*slowJournal) Lanes() int { return 1 }

func (j *slowJournal) Append(raw *report.Raw) (*journal.Commit, error) {
	j.mu.Lock()
	gate := j.gate
	j.mu.Unlock()
	if gate != nil {
		<-gate
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.refusal != nil {
		return nil, j.refusal
	}
	j.raws = append(j.raws, *raw)
	if j.held != nil {
		return j.held, nil
	}
	commit := journal.NewCommit()
	commit.Finish(nil)
	return commit, nil
}

func (j *slowJournal) set(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
}

// hold puts the reports from now on in a commit that the test must finish.
func (j *slowJournal) hold() *journal.Commit {
	commit := journal.NewCommit()
	j.set(func() { j.held = commit })
	return commit
}

// block keeps Append waiting until the returned function is called.
func (j *slowJournal) block() (open func()) {
	gate := make(chan struct{})
	j.set(func() { j.gate = gate })
	return func() { close(gate) }
}

func (j *slowJournal) reports() []report.Raw {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.raws)
}

func (j *slowJournal) payloads() string {
	var all []string
	for _, raw := range j.reports() {
		all = append(all, raw.Payload)
	}
	return strings.Join(all, " ")
}

type fixture struct {
	*plant
	t       testing.TB
	server  *Server
	journal *slowJournal
	address string
	dial    func() (net.Conn, error)
	// acceptErrors, over pipes, makes one Accept fail.
	acceptErrors chan<- error
}

func (p *plant) newServer(j journal.Journal, pacer *ingress.Pacer) *Server {
	limits := model.DefaultLimits
	limits.ReportBytes = maxReportBytes
	intake := ingress.New(j, p.Entities.Directory, pacer, limits)
	intake.TenantLimits = p.Entities.TenantLimits
	// Housekeeping would tick through the hours that pass on synctest's clock.
	noHousekeeping, end := context.WithCancel(context.Background())
	end()
	return newServer(Config{Devices: device.Start(noHousekeeping, p.Platform, intake), Directory: p.Entities.Directory, MaxReportBytes: maxReportBytes}, p.sessions)
}

// overTCP serves on loopback.
func overTCP(t testing.TB) *fixture {
	j := &slowJournal{}
	f := newPlant(t).listen(t, j, ingress.NewPacer())
	f.journal = j
	return f
}

// onClock runs a test on synctest's clock. The database is outside of that, so the test must not use it.
func (p *plant) onClock(t *testing.T, test func(t *testing.T, f *fixture)) {
	withoutSQL := *p
	withoutSQL.sessions = &sessionMap{stored: map[sessionKey]sessionState{}}
	synctest.Test(t, func(t *testing.T) { test(t, withoutSQL.overPipes(t)) })
}

func (p *plant) listen(t testing.TB, j journal.Journal, pacer *ingress.Pacer) *fixture {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{plant: p, t: t, server: p.newServer(j, pacer), address: listener.Addr().String()}
	f.dial = func() (net.Conn, error) { return net.Dial("tcp", f.address) }
	f.serve(listener)
	return f
}

// overPipes serves in memory. A pipe has no buffer and keeps writes apart.
func (p *plant) overPipes(t testing.TB) *fixture {
	listener := &pipeListener{sockets: make(chan net.Conn), failures: make(chan error), closed: make(chan struct{})}
	j := &slowJournal{}
	f := &fixture{plant: p, t: t, server: p.newServer(j, ingress.NewPacer()), journal: j, acceptErrors: listener.failures}
	f.dial = func() (net.Conn, error) {
		near, far := net.Pipe()
		listener.sockets <- far
		return near, nil
	}
	f.serve(listener)
	return f
}

func (f *fixture) serve(listener net.Listener) {
	served := make(chan error)
	go func() { served <- f.server.Serve(listener) }()
	f.t.Cleanup(func() {
		f.server.Close()
		if err := <-served; err != nil {
			f.t.Errorf("Serve() = %v", err)
		}
		s := f.server
		if left := s.config.Devices.Connections() + len(s.sessions.live) + len(s.live) + len(s.anonymous) + len(s.sockets); left != 0 {
			f.t.Errorf("after Close, %d entries are left", left)
		}
	})
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (f *fixture) awaitReports(n int) {
	f.t.Helper()
	f.eventually("the reports to be journaled", func() bool { return len(f.journal.reports()) >= n })
}

func (f *fixture) awaitConnections(n int) {
	f.t.Helper()
	f.eventually("the connection count", func() bool { return f.server.config.Devices.Connections() == n })
}

func (f *fixture) wantPayloads(want string) {
	f.t.Helper()
	if got := f.journal.payloads(); got != want {
		f.t.Errorf("journaled %q, want %q", got, want)
	}
}

type pipeListener struct {
	sockets  chan net.Conn
	failures chan error
	closed   chan struct{}
	once     sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case socket := <-l.sockets:
		return socket, nil
	case err := <-l.failures:
		return nil, err
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
