package orchestrator

import (
	"cmp"

	"github.com/millrace/millrace/runtime"
)

// State is the workflow as an operator sees it.
type State struct {
	Code     string          `json:"code"`
	Version  int             `json:"version"`
	Status   string          `json:"status" enum:"RUNNING,STOPPED"`
	Backlog  int64           `json:"backlog" doc:"Acknowledged reports whose trace is not yet committed."`
	Error    *string         `json:"error" doc:"Why the run is waiting, or why the switches in SQL are not followed."`
	Switches map[string]bool `json:"switches"`
	Nodes    []NodeState     `json:"nodes"`
}

// NodeState is one node of a State.
type NodeState struct {
	Code    string  `json:"code"`
	Enabled bool    `json:"enabled"`
	Owed    int64   `json:"owed" doc:"Reports that the node must still take."`
	Error   *string `json:"error"`
	runtime.Pause
}

// State gives the present state.
func (o *Orchestrator) State() State {
	version, switches := o.Control.Version(), o.Control.Switches()
	// Read before the debts: a report leaves the backlog only after it has been added to those.
	state := State{
		Code: runtime.WorkflowCode, Version: version.Number, Status: switches.Status(), Backlog: o.Backlog(),
		Switches: switches.Values(version), Error: errorText(o.Control.Problem()),
	}
	for _, node := range version.Nodes {
		state.Nodes = append(state.Nodes, NodeState{Code: node, Enabled: switches.On(node), Pause: switches.Off[node]})
	}
	for _, l := range o.lanes {
		state.Error = cmp.Or(errorText(l.run.lastError()), state.Error)
		run := l.run.taken.Load()
		for _, c := range l.storingCursors() {
			if node := &state.Nodes[version.Position(c.node)]; !switches.GivenUp(c.node) {
				node.Owed += max(run-c.taken.Load(), 0)
				node.Error = cmp.Or(node.Error, errorText(c.lastError()))
			}
		}
	}
	return state
}

// storingCursors are those that keep reports in the journal.
func (l *lane) storingCursors() []*cursor {
	cursors := []*cursor{l.archived}
	for _, s := range l.stores {
		cursors = append(cursors, s.cursor)
	}
	return cursors
}

func errorText(err error) *string {
	if err == nil {
		return nil
	}
	return new(err.Error())
}
