package alarms

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/model"
)

// naiveRule keeps every match since it was last false, and is asked each second whether its time is up.
type naiveRule struct {
	severity  model.Severity
	key, kind string
	above     bool
	limit     int
	// amount is a count, or seconds and a half: no timer then runs out together with a report.
	amount int
	// A scheduled rule is in force for the first minute of the test, and from the third on.
	scheduled, dynamic, gated bool

	matches []naiveTime
	rung    bool
}

// naiveTime is in seconds: since the test began, and of those while the engine was up.
type naiveTime struct{ wall, up int }

type naive struct {
	create []*naiveRule
	clear  *naiveRule
	now    naiveTime
	values map[string]int
	heard  map[string]int
	// threshold is an attribute, and 0 if there is none.
	threshold int
	enabled   bool
	active    model.Severity
	events    []string
}

func randomRule(random *rand.Rand, severity model.Severity) *naiveRule {
	kind := []string{"SIMPLE", "REPEATING", "DURATION", "NO_DATA"}[random.IntN(4)]
	return &naiveRule{
		severity: severity, key: []string{"a", "b"}[random.IntN(2)], kind: kind, above: severity != "", limit: 2 + random.IntN(6), amount: 1 + random.IntN(4),
		scheduled: kind != "NO_DATA" && random.IntN(3) == 0, dynamic: random.IntN(3) == 0, gated: random.IntN(4) == 0,
	}
}

func (r *naiveRule) json() string {
	operand, length := fmt.Sprint(r.limit), fmt.Sprint(r.amount*1000+500)
	if r.dynamic {
		operand += "," + inherited("threshold")
	}
	filters := []string{on(r.key, compare("NUMERIC", map[bool]string{true: "GREATER", false: "LESS"}[r.above], operand))}
	if r.kind == "NO_DATA" {
		filters[0] = on(r.key, `{"type":"NO_DATA","unit":"MILLISECONDS","duration":`+length+"}")
	}
	if r.gated {
		filters = append(filters, isEnabled)
	}
	text := when(filters...)
	switch r.kind {
	case "REPEATING":
		text = with(`"type":"REPEATING","predicate":`+fmt.Sprint(r.amount), text)
	case "DURATION":
		text = with(`"type":"DURATION","unit":"MILLISECONDS","predicate":`+length, text)
	}
	if r.scheduled { // the rig begins on a Friday at 08:00 UTC
		text = during(`"type":"SPECIFIC_TIME","timezone":"UTC","daysOfWeek":[5],"startsOn":28920000,"endsOn":28860000`, text)
	}
	return text
}

func (n *naive) rules() []*naiveRule { return append(slices.Clone(n.create), n.clear) }

func (n *naive) matches(r *naiveRule, wall int) bool {
	value, known := n.values[r.key]
	limit := r.limit
	if r.dynamic && n.threshold != 0 {
		limit = n.threshold
	}
	switch {
	case !known, r.gated && !n.enabled, r.scheduled && wall >= 60 && wall < 120:
		return false
	case r.kind == "NO_DATA":
		return r.rung
	default:
		return r.above && value > limit || !r.above && value < limit
	}
}

func (n *naive) holds(r *naiveRule, byTimer bool) bool {
	wall := n.now.wall
	if byTimer {
		wall-- // it ran out half a second ago
	}
	if !n.matches(r, wall) {
		r.forget()
		return false
	}
	switch r.kind {
	case "REPEATING":
		r.matches = append(r.matches, n.now)
		return len(r.matches) >= r.amount
	case "DURATION":
		r.matches = append(r.matches, n.now)
		r.rung = r.rung || n.now.wall-r.matches[0].wall > r.amount
		return r.rung
	default:
		return true
	}
}

func (r *naiveRule) forget() {
	if r.kind != "NO_DATA" {
		r.matches, r.rung = nil, false
	}
}

func (n *naive) run(concerned func(*naiveRule) bool, byTimer bool) {
	for _, r := range n.create {
		if !concerned(r) || !n.holds(r, byTimer) {
			continue
		}
		if n.clear.forget(); n.active == "" {
			n.active, n.events = r.severity, append(n.events, "RAISED "+string(r.severity))
		} else if rank(r.severity) < rank(n.active) {
			n.active, n.events = r.severity, append(n.events, "ESCALATED "+string(r.severity))
		}
		return
	}
	if n.active != "" && concerned(n.clear) && n.holds(n.clear, byTimer) {
		n.active, n.events = "", append(n.events, "CLEARED "+string(n.active))
		for _, r := range n.rules() {
			r.forget()
		}
	}
}

func (n *naive) pass(seconds int) {
	for range seconds {
		n.now.wall, n.now.up = n.now.wall+1, n.now.up+1
		for _, r := range n.rules() {
			lasted := 0
			if heard, ever := n.heard[r.key]; r.kind == "NO_DATA" && ever {
				lasted = n.now.up - heard
			} else if r.kind == "DURATION" && len(r.matches) > 0 {
				last := r.matches[len(r.matches)-1]
				lasted = last.wall - r.matches[0].wall + n.now.up - last.up
			}
			if lasted > r.amount && !r.rung {
				r.rung = true
				n.run(func(other *naiveRule) bool { return other == r }, true)
			}
		}
	}
}

func (n *naive) report(key string, value int) {
	n.pass(1)
	n.values[key], n.heard[key] = value, n.now.up
	for _, r := range n.rules() {
		if r.kind == "NO_DATA" && r.key == key {
			r.rung = false
		}
	}
	n.run(func(r *naiveRule) bool { return r.key == key }, false)
}

func (n *naive) news() string {
	defer func() { n.events = nil }()
	return strings.Join(n.events, ", ")
}

func TestEngineAgreesWithANaiveModel(t *testing.T) {
	r := newRig(t, "[]")
	start := r.arrived
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		n := &naive{clear: randomRule(random, ""), values: map[string]int{}, heard: map[string]int{}}
		var create []string
		for _, severity := range model.Severities[:1+random.IntN(3)] {
			rule := randomRule(random, severity)
			n.create, create = append(n.create, rule), append(create, fmt.Sprintf("%q:%s", severity, rule.json()))
		}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r.TB, r.arrived = t, start
			r.renew(alarmOf(strings.Join(create, ","), n.clear.json()))
			for range 100 {
				n.randomStep(random, r)
			}
		})
	}
}

func (n *naive) randomStep(random *rand.Rand, r *rig) {
	key, value := n.rules()[random.IntN(len(n.create)+1)].key, random.IntN(10)
	switch step := random.IntN(12); step {
	case 0, 1:
		n.pass(value)
		r.wait(int64(value), n.news())
	case 2:
		n.threshold, n.enabled = 1+value, random.IntN(4) > 0
		r.column(model.ServerScope, "threshold")[r.device.TenantID] = model.Int(int64(n.threshold))
		r.column(model.SharedScope, "enabled")[r.device.ID] = model.Bool(n.enabled)
	default:
		n.report(key, value)
		r.expect(fmt.Sprintf("{%s:%d}", key, value), n.news())
		if step == 3 { // straight after a commit, so that the clock loses nothing
			n.now.wall, r.arrived = n.now.wall+value, r.arrived+int64(value)*1e9
			r.restart()
		}
	}
}
