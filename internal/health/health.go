// Package health keeps asking the servers that Millrace depends on whether they work.
package health

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	checkEvery = 2 * time.Second
	// Timeout is how long a server has to answer.
	Timeout = 5 * time.Second
)

// ErrStarting is the result of a check that cannot tell yet. The server shows as neither up nor failing.
var ErrStarting = errors.New("starting")

// Server is something outside Millrace that it needs.
type Server struct {
	// Name is the flag that names it, or a broker's name.
	Name string
	// Node is the workflow node that cannot work without it, if there is just one.
	Node string
	// Check gives a short description, or an error that says what to mend.
	Check func(context.Context) (string, error)
}

// Status is a server's last answer.
type Status struct {
	Name   string  `json:"name"`
	Node   string  `json:"node,omitempty"`
	Up     bool    `json:"up"`
	Detail string  `json:"detail,omitempty"`
	Error  *string `json:"error"`

	took time.Duration
}

// Monitor holds the status of each server.
type Monitor struct {
	servers []Server

	mu       sync.Mutex
	statuses []Status
}

// NewMonitor knows nothing of the servers until it runs.
func NewMonitor(servers []Server) *Monitor {
	m := &Monitor{servers: servers, statuses: []Status{}}
	for _, server := range servers {
		m.statuses = append(m.statuses, Status{Name: server.Name, Node: server.Node})
	}
	return m
}

// Run checks each server again and again, until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	var checking sync.WaitGroup
	for index := range m.servers {
		checking.Go(func() {
			for m.check(ctx, index); ; m.check(ctx, index) {
				select {
				case <-ctx.Done():
					return
				case <-time.After(checkEvery):
				}
			}
		})
	}
	checking.Wait()
}

func (m *Monitor) check(ctx context.Context, index int) {
	server, began := m.servers[index], time.Now()
	patience, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	detail, err := server.Check(patience)
	if ctx.Err() != nil || errors.Is(err, ErrStarting) {
		return
	}
	status := Status{Name: server.Name, Node: server.Node, Up: err == nil, Detail: detail, took: time.Since(began)}
	m.mu.Lock()
	defer m.mu.Unlock()
	if before := m.statuses[index]; err != nil {
		if status.Error = new(err.Error()); before.Error == nil {
			slog.Error("a server is down", "server", server.Name, "error", err)
		}
	} else if !before.Up {
		slog.Info("a server is up", "server", server.Name, "detail", detail)
	}
	m.statuses[index] = status
}

// Statuses are in the order of the servers.
func (m *Monitor) Statuses() []Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.statuses)
}

var (
	upDesc      = prometheus.NewDesc("millrace_server_up", "1 if the server passed its last check.", []string{"server"}, nil)
	secondsDesc = prometheus.NewDesc("millrace_server_check_seconds", "How long the server's last check took.", []string{"server"}, nil)
)

// Describe implements prometheus.Collector.
func (m *Monitor) Describe(descs chan<- *prometheus.Desc) {
	descs <- upDesc
	descs <- secondsDesc
}

// Collect implements prometheus.Collector.
func (m *Monitor) Collect(out chan<- prometheus.Metric) {
	for _, status := range m.Statuses() {
		out <- prometheus.MustNewConstMetric(upDesc, prometheus.GaugeValue, map[bool]float64{true: 1}[status.Up], status.Name)
		out <- prometheus.MustNewConstMetric(secondsDesc, prometheus.GaugeValue, status.took.Seconds(), status.Name)
	}
}
