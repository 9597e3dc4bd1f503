// Package orchestrator drives each report from the journal through the stages:
// the ordered run of each lane, catch-up, replay and the archive run.
package orchestrator

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/action"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/outbox"
	"github.com/millrace/millrace/internal/platform"
	"github.com/millrace/millrace/rules/alarms"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/stages"
)

// Role says what follows when a step fails or is off.
type Role int

const (
	// Gate prepares reports. One that fails here goes no further.
	Gate Role = iota
	// Store has its own cursor. What it misses, it owes, and the run goes on without it.
	Store
	// Effect acts on the present. What it misses is gone, unless replayed.
	Effect
)

// Step is a stage's place in the workflow.
type Step struct {
	Node  string
	Role  Role
	Stage stages.Stage
	// WhileOff is the part of the stage that no switch turns off, if it has one.
	WhileOff stages.Stage
}

// Workflow makes the steps from n1 on, with stages of their own for a lane or, given Replay, for one replay.
type Workflow func(lane int) []Step

// Replay stands in for a lane's number.
const Replay = -1

// Nodes lists the workflow's nodes with those that are not steps: ingress
// comes before the journal, and the archive runs on a schedule.
func (w Workflow) Nodes() []string {
	nodes := []string{runtime.Ingress}
	for _, step := range w(Replay) {
		nodes = append(nodes, step.Node)
	}
	return append(nodes, runtime.Archive)
}

// Stored gives the position of a lane's first report that a Store step has yet to take.
func (o *Orchestrator) Stored(node string, lane int) int64 {
	for _, s := range o.lanes[lane].stores {
		if s.node == node {
			return s.taken.Load()
		}
	}
	return o.Traced(lane)
}

// Services are what the stages work with.
type Services struct {
	*platform.Platform
	DB      db.DB
	Actions *action.Service
	Outbox  *outbox.Outbox
}

// DeviceReport is the way of a report. A line added here makes a new version of the workflow.
func (s Services) DeviceReport(lane int) []Step {
	directory := s.Entities.Directory
	permit := stages.Permit{Directory: directory}
	identify := stages.Identify{Directory: directory, Keys: s.Telemetry.NewKeyQuota(s.Limits.KeysPerDevice)}
	return []Step{
		{runtime.ParsePayload, Gate, &stages.Parse{Directory: directory, Limits: s.Limits, Replay: lane == Replay}, nil},
		{runtime.ValidateReport, Gate, stages.Validate{Permit: permit}, permit},
		{runtime.NormalizeIdentity, Gate, stages.Normalize{Identify: identify, Registry: s.Entities}, identify},
		{runtime.WriteSeries, Store, &stages.WriteSeries{Store: s.Telemetry}, nil},
		{runtime.WriteLatest, Store, &stages.WriteLatest{Store: s.Telemetry, Attributes: s.Attributes, Activity: s.Activity, Replay: lane == Replay}, nil},
		{runtime.ProcessAlarm, Effect, &stages.ProcessAlarm{Engine: s.alarmEngine(lane)}, nil},
		{runtime.Dispatch, Effect, stages.Dispatch{Actions: s.Actions, Outbox: s.Outbox}, nil},
	}
}

func (s Services) alarmEngine(lane int) *alarms.Engine {
	sources := alarms.Sources{DB: s.DB, Alarms: s.Alarms, Devices: s.Entities.Directory, Latest: s.Telemetry}
	sources.Column = func(ctx context.Context, tenant uuid.UUID, scope model.Scope, key string) (alarms.Column, error) {
		return s.Attributes.Column(ctx, tenant, scope, key)
	}
	if lane == Replay {
		return alarms.NewReplayEngine(sources)
	}
	return alarms.NewEngine(sources, lane)
}
