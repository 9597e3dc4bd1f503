package runtime

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"gorm.io/gorm"
)

const (
	statusRunning = "RUNNING"
	statusStopped = "STOPPED"
)

// Switches is the state of every switch at one moment. It never changes.
type Switches struct {
	Stopped bool
	// Off has an entry for each node that is switched off.
	Off map[string]Pause

	// trials has the nodes that are on only for a time.
	trials   map[string]trial
	outdated chan struct{}
}

// trial is an entry of pauses_json. With OnUntil the node is on until then, and the pause comes back afterwards.
type trial struct {
	Pause
	OnUntil int64 `json:"onUntil,omitempty"`
}

// Pause says why a node is off. It is zero for a switch changed with SQL.
type Pause struct {
	Reason string `json:"reason,omitempty"`
	By     string `json:"by,omitempty"`
	Since  int64  `json:"since,omitempty" doc:"Unix milliseconds."`
	Until  int64  `json:"until,omitempty" doc:"When the node comes back by itself."`
	// NoCatchUp gives up what the node would owe.
	NoCatchUp bool `json:"noCatchUp,omitempty"`
}

// On tells whether a node runs.
func (s *Switches) On(node string) bool {
	_, off := s.Off[node]
	return !off
}

// GivenUp tells whether a node is off for good, and so owes nothing.
func (s *Switches) GivenUp(node string) bool { return s.Off[node].NoCatchUp }

// Status is RUNNING or STOPPED.
func (s *Switches) Status() string {
	if s.Stopped {
		return statusStopped
	}
	return statusRunning
}

// Outdated is closed when other Switches take the place of these.
func (s *Switches) Outdated() <-chan struct{} { return s.outdated }

func (s *Switches) equal(other *Switches) bool {
	return s.Stopped == other.Stopped && maps.Equal(s.Off, other.Off) && maps.Equal(s.trials, other.trials)
}

// due lists the nodes whose time off, or on, has ended.
func (s *Switches) due(now time.Time) (nodes []string) {
	for node, pause := range s.Off {
		if pause.Until != 0 && pause.Until <= now.UnixMilli() {
			nodes = append(nodes, node)
		}
	}
	for node, trial := range s.trials {
		if trial.OnUntil <= now.UnixMilli() {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (s *Switches) switchBack(node string) {
	if trial, on := s.trials[node]; on {
		s.Off[node] = trial.Pause
		delete(s.trials, node)
	} else {
		delete(s.Off, node)
	}
}

// stateRow is wf_runtime_state, which operators may also edit with SQL.
type stateRow struct {
	Status       string
	SwitchesJSON string
	PausesJSON   string
}

func stateTable(tx *gorm.DB) *gorm.DB {
	return tx.Table("wf_runtime_state").Where("workflow_code = ?", WorkflowCode)
}

// parse also tells whether the row holds the pause of a node that is on, which
// must go before it can be taken for the reason of a later change made with SQL.
func (row stateRow) parse(versions []Version) (switches *Switches, stalePauses bool, err error) {
	version := versions[len(versions)-1]
	status := strings.ToUpper(strings.TrimSpace(row.Status))
	if status != statusRunning && status != statusStopped {
		return nil, false, fmt.Errorf("wf_runtime_state.status is %q: it must be RUNNING or STOPPED", row.Status)
	}
	var values map[string]any
	if err := json.Unmarshal([]byte(row.SwitchesJSON), &values); err != nil {
		return nil, false, fmt.Errorf("wf_runtime_state.switches_json is not a JSON object: %w", err)
	}
	var pauses map[string]trial
	if err := json.Unmarshal([]byte(row.PausesJSON), &pauses); err != nil {
		return nil, false, fmt.Errorf("wf_runtime_state.pauses_json is not a JSON object: %w", err)
	}
	switches = &Switches{Stopped: status == statusStopped, Off: map[string]Pause{}, trials: map[string]trial{}}
	for node, value := range values {
		// SQLite's json_set writes false as 0.
		on, err := strconv.ParseBool(fmt.Sprint(value))
		switch {
		case err != nil:
			return nil, false, fmt.Errorf("wf_runtime_state.switches_json: %s is %v: it must be true or false", node, value)
		case on && pauses[node].OnUntil != 0:
			switches.trials[node] = pauses[node]
			delete(pauses, node)
		case on:
		case version.Position(node) < 0 && slices.ContainsFunc(versions, func(old Version) bool { return old.Position(node) > 0 }):
			// The switch of a node that has since been removed.
		case !slices.Contains(version.Switchable(), node):
			return nil, false, fmt.Errorf("wf_runtime_state.switches_json: %q has no switch; these have: %s", node, strings.Join(version.Switchable(), ", "))
		default:
			switches.Off[node] = pauses[node].Pause
			delete(pauses, node)
		}
	}
	return switches, len(pauses) > 0, nil
}

// Switchable lists the nodes that have a switch: all but ingress.
func (v Version) Switchable() []string { return v.Nodes[1:] }

// Values gives the position of each of a version's switches.
func (s *Switches) Values(version Version) map[string]bool {
	values := map[string]bool{}
	for _, node := range version.Switchable() {
		values[node] = s.On(node)
	}
	return values
}

func (s *Switches) save(tx *gorm.DB, version Version) error {
	switchesJSON, err := json.Marshal(s.Values(version))
	if err != nil {
		return err
	}
	pauses := maps.Clone(s.trials)
	for node, pause := range s.Off {
		pauses[node] = trial{Pause: pause}
	}
	pausesJSON, err := json.Marshal(pauses)
	if err != nil {
		return err
	}
	return stateTable(tx).Updates(map[string]any{
		"status": s.Status(), "switches_json": string(switchesJSON), "pauses_json": string(pausesJSON),
	}).Error
}
