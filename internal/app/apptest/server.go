// Package apptest uses a running Millrace from the outside, as people and devices do.
package apptest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/outbox"
	"github.com/millrace/millrace/orchestrator"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/tracelog"
)

// Patience bounds every wait. It is long, for slow machines and the race detector.
const Patience = 90 * time.Second

// Server is the addresses of a Millrace, and a user's API key.
type Server struct {
	T               testing.TB
	HTTP, MQTT, Key string
}

// Answer is an HTTP response.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Send takes a request line such as "GET /healthz".
func (s *Server) Send(line, body string) Answer {
	s.T.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(s.T.Context(), method, "http://"+s.HTTP+path, strings.NewReader(body))
	s.check(err)
	request.Header.Set("X-Authorization", "ApiKey "+s.Key)
	request.Close = true // a server that restarts would leave a dead connection in the pool
	response, err := http.DefaultClient.Do(request)
	s.check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.check(err)
	return Answer{response.StatusCode, response.Header, string(text)}
}

// Expect fails the test unless the answer has the status and holds each of parts.
func (s *Server) Expect(line, body string, status int, parts ...string) Answer {
	s.T.Helper()
	answer := s.Send(line, body)
	if answer.Status != status {
		s.T.Fatalf("%s: status %d, want %d: %.600s", line, answer.Status, status, answer.Body)
	}
	for _, part := range parts {
		if !strings.Contains(answer.Body, part) {
			s.T.Fatalf("%s: the answer lacks %s: %.2000s", line, part, answer.Body)
		}
	}
	return answer
}

// Call decodes the answer to a request that must succeed.
func Call[T any](s *Server, line, body string) (decoded T) {
	s.T.Helper()
	s.check(json.Unmarshal([]byte(s.Expect(line, body, http.StatusOK).Body), &decoded))
	return decoded
}

func (s *Server) check(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// State reads the workflow's state.
func (s *Server) State() orchestrator.State {
	s.T.Helper()
	return Call[struct{ Workflows []orchestrator.State }](s, "GET /workflow/runtime/state", "").Workflows[0]
}

// Node reads one node's state.
func (s *Server) Node(code string) orchestrator.NodeState {
	s.T.Helper()
	for _, node := range s.State().Nodes {
		if node.Code == code {
			return node
		}
	}
	s.T.Fatalf("the state has no node %s", code)
	return orchestrator.NodeState{}
}

// AwaitTraced waits until every acknowledged report has been run.
func (s *Server) AwaitTraced() {
	s.T.Helper()
	Eventually(s.T, "the backlog is empty", func() bool { return s.State().Backlog == 0 })
}

// AwaitStored also waits until series and latest values owe nothing.
func (s *Server) AwaitStored() {
	s.T.Helper()
	s.AwaitTraced()
	Eventually(s.T, "nothing is owed", func() bool { return s.Node(runtime.WriteSeries).Owed+s.Node(runtime.WriteLatest).Owed == 0 })
}

// Switch takes "disable" or "enable", and at most one body.
func (s *Server) Switch(node, verb string, body ...string) {
	s.T.Helper()
	s.Expect("POST /workflow/runtime/node/device_report/"+node+"/"+verb, cmp.Or(body...), http.StatusOK)
}

// Traces searches with a query such as "status=FAILED".
func (s *Server) Traces(query string) []tracelog.Summary {
	s.T.Helper()
	return Call[tracelog.Page](s, "GET /workflow/traces?"+query, "").Data
}

// Trace is a report's trace and what it caused.
type Trace struct {
	tracelog.Trace
	Alarms   []Alarm
	Commands []outbox.Command
	t        testing.TB
}

// Trace reads one trace.
func (s *Server) Trace(id string) Trace {
	s.T.Helper()
	trace := Call[Trace](s, "GET /workflow/trace/"+id, "")
	trace.t = s.T
	return trace
}

// LastTrace waits for the backlog, and reads the newest trace of a device code.
func (s *Server) LastTrace(code string) Trace {
	s.T.Helper()
	s.AwaitTraced()
	found := s.Traces("limit=1&device=" + url.QueryEscape(code))
	if len(found) == 0 {
		s.T.Fatalf("%q has no trace", code)
	}
	return s.Trace(found[0].TraceID)
}

// Is checks the status and message of the report as a whole.
func (t Trace) Is(status, message string) Trace {
	t.t.Helper()
	if t.Status != status || t.Message != message {
		t.t.Fatalf("the trace is %s %q, want %s %q:\n%s", t.Status, t.Message, status, message, t.Rows())
	}
	return t
}

// Has checks a node's newest row: its status, and that its message holds each of parts.
func (t Trace) Has(node, status string, parts ...string) Trace {
	t.t.Helper()
	var newest tracelog.Node
	for _, row := range t.Nodes {
		if row.NodeCode == node {
			newest = row
		}
	}
	matches := newest.Status == status
	for _, part := range parts {
		matches = matches && strings.Contains(newest.Message, part)
	}
	if !matches {
		t.t.Fatalf("want %s %q with %q:\n%s", node, status, parts, t.Rows())
	}
	return t
}

// Rows gives a line for each node: attempt, code, status and message.
func (t Trace) Rows() string {
	var lines []string
	for _, row := range t.Nodes {
		lines = append(lines, strings.TrimSpace(fmt.Sprintln(row.Attempt, row.NodeCode, row.Status, row.Message)))
	}
	return strings.Join(lines, "\n")
}
