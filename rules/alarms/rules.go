package alarms

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const maxTypeLength = 255

// ruleSet is the compiled alarms of one profile. It serves one goroutine.
type ruleSet struct {
	alarms []*alarmRules
	// keys are the readings that the rules look at, and attributes the attributes.
	keys, attributes names
	// tracks has the id of each track that a device needs.
	tracks []uint64
	timers []timer
	// facts are what the rules are judging now.
	facts facts
}

// names gives each name a slot.
type names struct {
	list  []string
	slots map[string]int
}

func (n *names) has(name string) bool {
	_, known := n.slots[name]
	return known
}

func (n *names) add(name string) int {
	slot, known := n.slots[name]
	if !known {
		slot = len(n.list)
		n.slots[name], n.list = slot, append(n.list, name)
	}
	return slot
}

// alarmRules are the rules of one alarm type.
type alarmRules struct {
	alarmType   string
	propagation model.Propagation
	create      []*rule // from the highest severity down
	clear       *rule
	// streaks are the tracks of its rules that count or time matches. If there
	// are any, the track wasActive tells whether the last verdict left an alarm.
	streaks   []int
	wasActive int
}

type rule struct {
	of *alarmRules
	// severity is empty for a clear rule.
	severity model.Severity
	filters  []func() bool
	// keys and attributes are the slots whose news run the rule.
	keys, attributes []int
	// schedule is nil for any time, and streak for a rule that holds at once.
	schedule func(unixNanos int64) bool
	streak   *streak

	details      string
	placeholders []placeholder
	dashboard    json.RawMessage
}

// Check refuses rules that cannot work, naming the field.
func Check(profileAlarms json.RawMessage) error {
	var document any
	if json.Unmarshal(profileAlarms, &document) == nil {
		if err := checkSpelling(document, "profileData.alarms"); err != nil {
			return err
		}
	}
	_, err := compile(profileAlarms)
	return err
}

func compile(profileAlarms json.RawMessage) (*ruleSet, error) {
	var definitions []definition
	if len(profileAlarms) > 0 {
		if err := json.Unmarshal(profileAlarms, &definitions); err != nil {
			return nil, model.Invalidf("profileData.alarms: %v", err)
		}
	}
	set := &ruleSet{keys: names{slots: map[string]int{}}, attributes: names{slots: map[string]int{}}}
	for i := range definitions {
		if err := set.add(&definitions[i], fmt.Sprintf("profileData.alarms[%d]", i)); err != nil {
			return nil, err
		}
	}
	set.facts.fresh, set.facts.touched = make([]bool, len(set.keys.list)), make([]bool, len(set.attributes.list))
	return set, nil
}

func (set *ruleSet) add(d *definition, path string) error {
	switch {
	case strings.TrimSpace(d.AlarmType) == "" || utf8.RuneCountInString(d.AlarmType) > maxTypeLength || !db.Storable(d.AlarmType):
		return model.Invalidf("%s.alarmType must be text of 1 to %d characters", path, maxTypeLength)
	case slices.ContainsFunc(set.alarms, func(a *alarmRules) bool { return a.alarmType == d.AlarmType }):
		return model.Invalidf("%s.alarmType: %q is defined twice", path, d.AlarmType)
	case len(d.CreateRules) == 0:
		return model.Invalidf("%s.createRules is empty, so the alarm could never be raised", path)
	}
	compiled := &alarmRules{alarmType: d.AlarmType, propagation: d.Propagation}
	for severity, create := range d.CreateRules {
		if !slices.Contains(model.Severities, severity) || create == nil {
			return model.Invalidf("%s.createRules.%s must be a rule under one of %v", path, severity, model.Severities)
		}
	}
	for _, severity := range model.Severities {
		if create := d.CreateRules[severity]; create != nil {
			r := &rule{of: compiled, severity: severity}
			if err := set.compileRule(r, create, fmt.Sprintf("%s.createRules.%s", path, severity)); err != nil {
				return err
			}
			compiled.create = append(compiled.create, r)
		}
	}
	if d.ClearRule != nil {
		compiled.clear = &rule{of: compiled}
		if err := set.compileRule(compiled.clear, d.ClearRule, path+".clearRule"); err != nil {
			return err
		}
	}
	if len(compiled.streaks) > 0 {
		compiled.wasActive = set.addTrack(d.AlarmType)
	}
	set.alarms = append(set.alarms, compiled)
	return nil
}

// rank is 0 for the highest severity.
func rank(severity model.Severity) int { return slices.Index(model.Severities, severity) }

func (set *ruleSet) compileRule(r *rule, d *ruleDefinition, path string) (err error) {
	if r.details = d.AlarmDetails; string(d.DashboardID) != "null" {
		r.dashboard = d.DashboardID
	}
	if err := set.compileSpec(r, d, path+".condition.spec"); err != nil {
		return err
	}
	for i := range d.Condition.Filters {
		filter, err := set.compileFilter(r, &d.Condition.Filters[i], fmt.Sprintf("%s.condition.condition[%d]", path, i))
		if err != nil {
			return err
		}
		r.filters = append(r.filters, filter)
	}
	if len(r.keys)+len(r.attributes) == 0 {
		return model.Invalidf("%s.condition.condition has no filter on a TIME_SERIES key or an ATTRIBUTE, so nothing would run it", path)
	}
	r.schedule, err = set.compileSchedule(r, &d.Schedule, path+".schedule")
	return err
}

func (set *ruleSet) compileSpec(r *rule, d *ruleDefinition, path string) (err error) {
	spec, s := &d.Condition.Spec, &streak{}
	switch spec.Type {
	case "", "SIMPLE":
		return nil
	case "REPEATING":
		s.limit, err = set.amount(r, &spec.Amount, 1, path+".predicate")
	case "DURATION":
		s.timed = true
		s.limit, err = set.length(r, spec.Unit, &spec.Amount, path, "predicate")
	default:
		err = model.Invalidf("%s.type is %.40q: it must be SIMPLE, DURATION or REPEATING", path, spec.Type)
	}
	if err != nil {
		return err
	}
	s.track = set.addTrack(r.of.alarmType, r.severity, spec.Type, d.Condition.Filters)
	if r.streak, r.of.streaks = s, append(r.of.streaks, s.track); s.timed {
		set.timers = append(set.timers, timer{rule: r, track: s.track, limit: s.limit, silentKey: noKey})
	}
	return nil
}

// addTrack gives the slot of a new track. It carries on through each edit of the profile that leaves its identity alone.
func (set *ruleSet) addTrack(identity ...any) int {
	text, _ := json.Marshal(identity) // it has been decoded from JSON
	set.tracks = append(set.tracks, xxhash.Sum64(text))
	return len(set.tracks) - 1
}
