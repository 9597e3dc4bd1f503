package tracelog

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
)

// NotParsed is why nodes are skipped while n1 is off.
const NotParsed = "not_parsed"

// Prior is where a report stands after its attempts so far. Reports that stand alike share one.
type Prior struct {
	attempt    int
	keptLonger bool
	version    runtime.Version
	standing   string
	// Edition is that of the profile settings under which the last attempt ran.
	Edition int64
}

// Expired stands for the attempts of a report whose trace is gone.
var Expired = &Prior{attempt: 1}

// Status is the newest outcome of a node.
func (p *Prior) Status(node string) report.Status {
	if position := p.version.Position(node); position >= 0 && position < len(p.standing) {
		return report.Status(p.standing[position])
	}
	return report.NotRun
}

// after gives each node's newest status once a further attempt has had these outcomes.
func (p *Prior) after(version runtime.Version, outcomes []report.Outcome) []report.Status {
	standing := make([]report.Status, len(version.Nodes))
	for position, node := range version.Nodes {
		if position < len(outcomes) && outcomes[position].Status != report.NotRun {
			standing[position] = outcomes[position].Status
		} else {
			standing[position] = p.Status(node)
		}
	}
	return standing
}

var stoppedAt = map[string]string{
	runtime.Ingress:           "stopped_at_ingress",
	runtime.ParsePayload:      "stopped_at_parse",
	runtime.ValidateReport:    "stopped_at_validate",
	runtime.NormalizeIdentity: "stopped_at_normalize",
}

// verdict is the status of a report as a whole.
func verdict(version runtime.Version, standing []report.Status) report.Outcome {
	if position := slices.Index(standing, report.Failed); position >= 0 {
		node := version.Nodes[position]
		if message, ok := stoppedAt[node]; ok {
			return report.Outcome{Status: report.Failed, Message: message}
		}
		return report.Outcome{Status: report.Failed, Message: "failed_at_" + strings.ToLower(node)}
	}
	if position := slices.Index(standing, report.Deferred); position >= 0 {
		return report.Outcome{Status: report.Deferred, Message: "deferred_at_" + strings.ToLower(version.Nodes[position])}
	}
	if standing[version.Position(runtime.ParsePayload)] == report.Skipped {
		return report.Outcome{Status: report.Skipped, Message: NotParsed}
	}
	return report.Outcome{Status: report.Success}
}

func laneText(lane uint16) string { return fmt.Sprintf("%04x", lane) }

// Priors tells where each of some reports stands. They are of one lane, in rising order, and have all been run.
func (l *Log) Priors(ctx context.Context, raws []report.Raw) ([]*Prior, error) {
	byArrival := make(map[int64]*Prior, len(raws))
	for rest := raws; len(rest) > 0; {
		near := stretch(len(rest), func(i int) int64 { return rest[i].Trace.Arrived })
		if err := l.loadPriors(ctx, rest[0].Trace, rest[near-1].Trace, byArrival); err != nil {
			return nil, fmt.Errorf("read the traces from %s on: %w", rest[0].Trace, err)
		}
		rest = rest[near:]
	}
	priors := make([]*Prior, len(raws))
	for i := range raws {
		if priors[i] = byArrival[raws[i].Trace.Arrived]; priors[i] == nil {
			priors[i] = Expired
		}
	}
	return priors, nil
}

// stretch counts the first of some rising times that lie so close together
// that one scan over them is cheaper than a look-up for each.
func stretch(length int, arrived func(int) int64) int {
	const maxGap = 250_000_000 // nanoseconds
	near := 1
	for near < length && arrived(near)-arrived(near-1) <= maxGap {
		near++
	}
	return near
}

// One row for each run spares the driver a row for each report.
const priorsQuery = `
	SELECT t.arrivals, r.standing, r.attempt, r.version_no, r.kept_longer, r.edition
	FROM (SELECT run_id, string_agg(substr(trace_id, 1, 16), ' ') AS arrivals FROM wf_trace
	      WHERE trace_id BETWEEN ? AND ? AND substr(trace_id, 17, 4) = ? GROUP BY run_id) t
	JOIN wf_run r ON r.id = t.run_id ORDER BY r.id`

func (l *Log) loadPriors(ctx context.Context, first, last report.TraceID, byArrival map[int64]*Prior) error {
	var runs []struct {
		Arrivals, Standing string
		Attempt, VersionNo int
		KeptLonger         bool
		Edition            int64
	}
	err := l.db.Read(ctx).Raw(priorsQuery, first.String(), last.String(), laneText(first.Lane)).Scan(&runs).Error
	if err != nil {
		return err
	}
	var prior *Prior
	for _, run := range runs {
		if prior == nil || prior.attempt != run.Attempt || prior.standing != run.Standing || prior.Edition != run.Edition ||
			prior.keptLonger != run.KeptLonger || prior.version.Number != run.VersionNo {
			prior = &Prior{attempt: run.Attempt, keptLonger: run.KeptLonger, version: l.versions[run.VersionNo-1], standing: run.Standing, Edition: run.Edition}
		}
		for text := range strings.FieldsSeq(run.Arrivals) {
			arrived, err := strconv.ParseInt(text, 16, 64)
			if err != nil {
				return err
			}
			byArrival[arrived] = prior
		}
	}
	return nil
}
