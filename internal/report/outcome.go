package report

// Status is how a node, or a whole run, ended. The letters are stored in traces.
type Status byte

// The statuses.
const (
	// NotRun is a node that was not reached. It has no row in a trace.
	NotRun  Status = '-'
	Success Status = 'S'
	Failed  Status = 'F'
	Skipped Status = 'K'
	// Owed is a storing node that was skipped and will catch up. People see it as SKIPPED.
	Owed Status = 'O'
	// Deferred is a storing node whose store could not take the report yet.
	Deferred Status = 'D'
	// Pending is a report still in the backlog. It is never stored.
	Pending Status = 'P'
)

// NodeStatuses lists those that a row of a trace can have.
var NodeStatuses = []Status{Success, Failed, Skipped, Owed, Deferred}

func (s Status) String() string {
	switch s {
	case Success:
		return "SUCCESS"
	case Failed:
		return "FAILED"
	case Skipped, Owed:
		return "SKIPPED"
	case Deferred:
		return "DEFERRED"
	case Pending:
		return "PENDING"
	default:
		return ""
	}
}

// Outcome is what one node made of one report.
type Outcome struct {
	Status  Status
	Message string
}

// Trail is a report's outcomes so far. Reports that start from one Trail and
// fare alike share the pointer, so a batch has few however many reports it has.
// The zero Trail is a start.
type Trail struct {
	previous *Trail
	last     Outcome
	plain    *Trail // the usual next step, kept out of the map
	others   map[Outcome]*Trail
}

// Then gives the trail that goes on with an outcome.
func (t *Trail) Then(outcome Outcome) *Trail {
	if outcome.Status == Success && outcome.Message == "" {
		if t.plain == nil {
			t.plain = &Trail{previous: t, last: outcome}
		}
		return t.plain
	}
	next := t.others[outcome]
	if next == nil {
		if t.others == nil {
			t.others = map[Outcome]*Trail{}
		}
		next = &Trail{previous: t, last: outcome}
		t.others[outcome] = next
	}
	return next
}

// Outcomes lists the trail from its start.
func (t *Trail) Outcomes() []Outcome {
	length := 0
	for step := t; step.previous != nil; step = step.previous {
		length++
	}
	outcomes := make([]Outcome, length)
	for step := t; step.previous != nil; step = step.previous {
		length--
		outcomes[length] = step.last
	}
	return outcomes
}
