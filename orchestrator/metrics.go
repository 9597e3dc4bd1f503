package orchestrator

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/tracelog"
)

var (
	backlogDesc = prometheus.NewDesc("millrace_backlog_reports", "Acknowledged reports whose trace is not yet committed.", nil, nil)
	journalDesc = prometheus.NewDesc("millrace_journal_reports", "Reports that the journal still holds.", nil, nil)
	runningDesc = prometheus.NewDesc("millrace_workflow_running", "0 while an operator has stopped the workflow.", nil, nil)
	enabledDesc = prometheus.NewDesc("millrace_node_enabled", "0 while the node is switched off.", []string{"node"}, nil)
	owedDesc    = prometheus.NewDesc("millrace_node_owed_reports", "Reports that the node must still take.", []string{"node"}, nil)
	failingDesc = prometheus.NewDesc("millrace_node_failing", "1 while the node's store gives errors.", []string{"node"}, nil)
)

type metrics struct {
	outcomes *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
	events   *prometheus.CounterVec
	// nodes are by position. Looking up labels for every batch would show in a profile.
	nodes []nodeMetrics
}

type nodeMetrics struct {
	outcomes map[report.Status]prometheus.Counter
	seconds  prometheus.Observer
}

func newMetrics(version runtime.Version) *metrics {
	m := &metrics{
		outcomes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "millrace_node_reports_total", Help: "Reports by node and outcome, catch-up and replay included.",
		}, []string{"node", "status"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "millrace_node_batch_seconds", Help: "Time that a batch spent in the node.", Buckets: prometheus.ExponentialBuckets(0.0001, 4, 9),
		}, []string{"node"}),
		events: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "millrace_events_total", Help: "Events, such as ENTITY_CREATED, that the lanes have taken.",
		}, []string{"type"}),
	}
	for _, node := range version.Nodes {
		outcomes := map[report.Status]prometheus.Counter{}
		for _, status := range report.NodeStatuses {
			outcomes[status] = m.outcomes.WithLabelValues(node, status.String())
		}
		m.nodes = append(m.nodes, nodeMetrics{outcomes, m.seconds.WithLabelValues(node)})
	}
	return m
}

func (m *metrics) observe(runs []*tracelog.Run, costs []time.Duration) {
	for position, cost := range costs {
		ran := false
		for _, run := range runs {
			if position < len(run.Outcomes) && run.Outcomes[position].Status != report.NotRun {
				ran = true
				m.nodes[position].outcomes[run.Outcomes[position].Status].Add(float64(run.Reports))
			}
		}
		if ran && cost != tracelog.UnknownCost {
			m.nodes[position].seconds.Observe(cost.Seconds())
		}
	}
}

func (m *metrics) observeArchive(run tracelog.ArchiveRun) {
	archive := m.nodes[len(m.nodes)-1]
	archive.outcomes[report.Success].Add(float64(run.Reports))
	archive.seconds.Observe(run.Cost.Seconds())
}

// Describe implements prometheus.Collector.
func (o *Orchestrator) Describe(descs chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(o, descs)
	o.metrics.events.Describe(descs) // it has nothing to collect before the first event
}

// Collect implements prometheus.Collector.
func (o *Orchestrator) Collect(out chan<- prometheus.Metric) {
	o.metrics.outcomes.Collect(out)
	o.metrics.seconds.Collect(out)
	o.metrics.events.Collect(out)
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	flag := map[bool]float64{true: 1}
	state := o.State()
	gauge(backlogDesc, float64(state.Backlog))
	var held int64
	for _, l := range o.lanes {
		first, head := o.Journal.Bounds(l.index)
		held += head - first
	}
	gauge(journalDesc, float64(held))
	gauge(runningDesc, flag[!o.Stopped()])
	for _, node := range state.Nodes {
		gauge(enabledDesc, flag[node.Enabled], node.Code)
		gauge(owedDesc, float64(node.Owed), node.Code)
		gauge(failingDesc, flag[node.Error != nil], node.Code)
	}
}
