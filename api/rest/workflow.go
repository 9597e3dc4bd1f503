package rest

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/health"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/orchestrator"
	"github.com/millrace/millrace/runtime"
)

func (s *server) workflowRoutes() {
	refuseUnknownMembers[switchBody](s.api)
	refuseUnknownMembers[ReasonBody](s.api)
	handle(s, get("/workflow/runtime/state", operators, "Read the switches, the backlog and what each node owes").evenInOutage(), s.workflowState)
	handle(s, post("/workflow/runtime/stop/{code}", operators, "Pause the run; reports are still acknowledged"), s.setRunning(false))
	handle(s, post("/workflow/runtime/start/{code}", operators, "Resume the run"), s.setRunning(true))
	handle(s, post("/workflow/runtime/node/{code}/{node}/disable", operators, "Switch a node off"), s.disableNode)
	handle(s, post("/workflow/runtime/node/{code}/{node}/enable", operators, "Switch a node on"), s.enableNode)
	handle(s, post("/workflow/archive/run", operators, "Archive now, and answer when it is done"), s.archiveNow)
}

type runtimeStateJSON struct {
	Workflows []orchestrator.State `json:"workflows"`
	Servers   []health.Status      `json:"servers" doc:"Stores and brokers outside the process."`
}

func (s *server) workflowState(context.Context, *none) (runtimeStateJSON, error) {
	state, servers := s.Orchestrator.State(), s.Health.Statuses()
	// A node that has had nothing to write does not know that its server is down.
	for _, server := range servers {
		for i := range state.Nodes {
			if node := &state.Nodes[i]; node.Code == server.Node {
				node.Error = cmp.Or(node.Error, server.Error)
			}
		}
	}
	return runtimeStateJSON{[]orchestrator.State{state}, servers}, nil
}

// WorkflowPath is the input of a route with a workflow's {code}.
type WorkflowPath struct {
	Code string `path:"code" example:"device_report"`
}

// switchWorkflow makes a change as the caller, and answers with the new state.
func (s *server) switchWorkflow(ctx context.Context, path WorkflowPath, change func(runtime.Actor) error) (runtimeStateJSON, error) {
	if path.Code != runtime.WorkflowCode {
		return runtimeStateJSON{}, model.NotFoundf("there is no workflow %.64q; the only one is %s", path.Code, runtime.WorkflowCode)
	}
	caller := callerOf(ctx)
	if err := change(runtime.Actor{TenantID: caller.TenantID, UserID: caller.UserID, Name: caller.Email}); err != nil {
		return runtimeStateJSON{}, err
	}
	return s.workflowState(ctx, nil)
}

type runningInput struct {
	WorkflowPath
	Body *ReasonBody
}

// ReasonBody says why something is switched.
type ReasonBody struct {
	Reason string `json:"reason" maxLength:"1000" pattern:"^[^\\x00]*$" patternDescription:"text without NUL"`
}

func (s *server) setRunning(running bool) func(context.Context, *runningInput) (runtimeStateJSON, error) {
	return func(ctx context.Context, in *runningInput) (runtimeStateJSON, error) {
		return s.switchWorkflow(ctx, in.WorkflowPath, func(by runtime.Actor) error {
			return s.Control.SetRunning(ctx, by, running, cmp.Or(in.Body, &ReasonBody{}).Reason)
		})
	}
}

type switchInput struct {
	WorkflowPath
	Node string `path:"node" example:"PROCESS_ALARM"`
	Body *switchBody
}

type switchBody struct {
	ReasonBody
	For     string `json:"for" example:"2h" doc:"Switch back after this time, such as 90s, 30m or 2h."`
	CatchUp *bool  `json:"catchUp" doc:"false gives up what the node would owe."`
}

func (b *switchBody) pause() (pause runtime.Pause, err error) {
	if b == nil {
		return pause, nil
	}
	pause = runtime.Pause{Reason: b.Reason, NoCatchUp: b.CatchUp != nil && !*b.CatchUp}
	if b.For != "" {
		duration, err := time.ParseDuration(strings.ReplaceAll(b.For, " ", ""))
		if err != nil || duration <= 0 {
			return pause, model.Invalidf("for is %.40q: give a time in s, m or h, such as 90s, 30m or 48h", b.For)
		}
		pause.Until = time.Now().Add(duration).UnixMilli()
	}
	return pause, nil
}

func (s *server) disableNode(ctx context.Context, in *switchInput) (runtimeStateJSON, error) {
	return s.switchWorkflow(ctx, in.WorkflowPath, func(by runtime.Actor) error {
		pause, err := in.Body.pause()
		if err != nil {
			return err
		}
		return s.Control.Disable(ctx, by, in.Node, pause)
	})
}

func (s *server) enableNode(ctx context.Context, in *switchInput) (runtimeStateJSON, error) {
	return s.switchWorkflow(ctx, in.WorkflowPath, func(by runtime.Actor) error {
		pause, err := in.Body.pause()
		if err != nil {
			return err
		}
		return s.Control.Enable(ctx, by, in.Node, pause.Reason, pause.Until)
	})
}

func (s *server) archiveNow(ctx context.Context, _ *none) (orchestrator.ArchiveResult, error) {
	result, err := s.Orchestrator.ArchiveNow(ctx)
	return result, storeError(err)
}
