package orchestrator

import (
	"slices"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
)

// maxReplayDetails is how many reports a result describes one by one.
const maxReplayDetails = 100

// ReplayResult says what a replay did, or would do.
type ReplayResult struct {
	DryRun   bool             `json:"dryRun"`
	Reports  int              `json:"reports"`
	Failed   int              `json:"failed"`
	Readings int              `json:"readings" doc:"Readings stored."`
	Alarms   int              `json:"alarms" doc:"Alarms raised, escalated or cleared."`
	Commands int              `json:"commands"`
	Details  []ReplayedReport `json:"details" doc:"The first 100 reports."`
}

// ReplayedReport is the new attempt at one report.
type ReplayedReport struct {
	TraceID    string         `json:"traceId"`
	DeviceCode string         `json:"deviceCode"`
	Status     string         `json:"status"`
	Message    string         `json:"message"`
	Nodes      []ReplayedNode `json:"nodes"`
}

// ReplayedNode is one node of a ReplayedReport.
type ReplayedNode struct {
	NodeCode string `json:"nodeCode"`
	Status   string `json:"status"`
	Message  string `json:"message"`
}

// note adds a pass to the result.
func (r *replay) note(p *pass, verdicts []report.Outcome, version runtime.Version) {
	result := &r.result
	result.Commands += p.Commands
	for i := range p.reports {
		replayed := &p.reports[i]
		if result.Alarms += len(replayed.Events); p.Closing {
			continue
		}
		if slices.ContainsFunc(replayed.Events, func(event model.AlarmEvent) bool { return !event.Alarm.Cleared }) {
			r.alarmed[replayed.Device.ID] = replayed.Raw
		}
		if result.Reports++; verdicts[i].Status == report.Failed {
			result.Failed++
		}
		if !replayed.Ended {
			result.Readings += len(replayed.Readings)
		}
		if len(result.Details) < maxReplayDetails {
			result.Details = append(result.Details, describeReplayed(replayed, verdicts[i], version))
		}
	}
}

func describeReplayed(r *report.Report, verdict report.Outcome, version runtime.Version) ReplayedReport {
	described := ReplayedReport{TraceID: r.Raw.Trace.String(), DeviceCode: r.DeviceCode(), Status: verdict.Status.String(), Message: verdict.Message}
	for position, outcome := range r.Trail.Outcomes() {
		if outcome.Status != report.NotRun {
			described.Nodes = append(described.Nodes, ReplayedNode{version.Nodes[position], outcome.Status.String(), outcome.Message})
		}
	}
	return described
}
