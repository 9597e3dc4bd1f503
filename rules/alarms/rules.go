package alarms

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/predicate"
)

const maxTypeLength = 255

// ruleSet is the compiled alarms of one profile.
type ruleSet struct {
	alarms []alarmRules
	// keys are the readings that the rules look at; slots finds their places.
	keys  []string
	slots map[string]int
}

// alarmRules are the rules of one alarm type.
type alarmRules struct {
	alarmType   string
	propagation model.Propagation
	create      []rule // from the highest severity down
	clear       *rule
}

type rule struct {
	severity  model.Severity
	filters   []filter
	slots     []int
	details   string
	dashboard json.RawMessage
}

type filter struct {
	input func(*facts) model.Value
	test  predicate.Test
}

// facts are what the rules see at one moment.
type facts struct {
	device  *model.Device
	profile *model.Profile
	// known and fresh are by slot: each key's last known reading, and whether it has just come.
	known []model.Newest
	fresh []bool
}

// Check refuses rules that cannot work, naming the field.
func Check(profileAlarms json.RawMessage) error {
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
	set := &ruleSet{slots: map[string]int{}}
	for i := range definitions {
		if err := set.add(&definitions[i], fmt.Sprintf("profileData.alarms[%d]", i)); err != nil {
			return nil, err
		}
	}
	return set, nil
}

func (set *ruleSet) add(d *definition, path string) error {
	switch {
	case strings.TrimSpace(d.AlarmType) == "" || utf8.RuneCountInString(d.AlarmType) > maxTypeLength || !db.Storable(d.AlarmType):
		return model.Invalidf("%s.alarmType must be text of 1 to %d characters", path, maxTypeLength)
	case slices.ContainsFunc(set.alarms, func(a alarmRules) bool { return a.alarmType == d.AlarmType }):
		return model.Invalidf("%s.alarmType: %q is defined twice", path, d.AlarmType)
	case d.ClearRules != nil:
		return model.Invalidf("%s.clearRules is not a member: there is one clearRule", path)
	case len(d.CreateRules) == 0:
		return model.Invalidf("%s.createRules is empty, so the alarm could never be raised", path)
	}
	compiled := alarmRules{alarmType: d.AlarmType, propagation: d.Propagation}
	for severity, create := range d.CreateRules {
		if !slices.Contains(model.Severities, severity) || create == nil {
			return model.Invalidf("%s.createRules.%s must be a rule under one of %v", path, severity, model.Severities)
		}
		rule, err := set.compileRule(create, fmt.Sprintf("%s.createRules.%s", path, severity))
		if err != nil {
			return err
		}
		rule.severity = severity
		compiled.create = append(compiled.create, *rule)
	}
	slices.SortFunc(compiled.create, func(a, b rule) int { return rank(a.severity) - rank(b.severity) })
	if d.ClearRule != nil {
		var err error
		if compiled.clear, err = set.compileRule(d.ClearRule, path+".clearRule"); err != nil {
			return err
		}
	}
	set.alarms = append(set.alarms, compiled)
	return nil
}

// rank is 0 for the highest severity.
func rank(severity model.Severity) int { return slices.Index(model.Severities, severity) }

func (set *ruleSet) compileRule(d *ruleDefinition, path string) (*rule, error) {
	if spec := d.Condition.Spec.Type; spec != "" && spec != "SIMPLE" {
		return nil, model.Invalidf("%s.condition.spec.type is %q: only SIMPLE conditions are supported", path, spec)
	}
	if schedule := d.Schedule.Type; schedule != "" && schedule != "ANY_TIME" {
		return nil, model.Invalidf("%s.schedule.type is %q: only ANY_TIME is supported", path, schedule)
	}
	compiled := &rule{details: d.AlarmDetails, dashboard: d.DashboardID}
	for i := range d.Condition.Filters {
		definition, path := &d.Condition.Filters[i], fmt.Sprintf("%s.condition.condition[%d]", path, i)
		input, err := set.input(compiled, definition, path)
		if err != nil {
			return nil, err
		}
		test, err := definition.Predicate.Compile(path+".predicate", nil)
		if err != nil {
			return nil, err
		}
		compiled.filters = append(compiled.filters, filter{input, test})
	}
	if len(compiled.slots) == 0 {
		return nil, model.Invalidf("%s.condition.condition has no filter on a TIME_SERIES key, so no report would run it", path)
	}
	return compiled, nil
}

var entityFields = map[string]func(*facts) model.Value{
	"name":  func(f *facts) model.Value { return model.String(f.device.Name) },
	"label": func(f *facts) model.Value { return model.String(f.device.Label) },
	"type":  func(f *facts) model.Value { return model.String(f.profile.Name) },
}

func (set *ruleSet) input(of *rule, d *filterDefinition, path string) (func(*facts) model.Value, error) {
	switch key := d.Key.Key; d.Key.Type {
	case "TIME_SERIES":
		if strings.TrimSpace(key) == "" || strings.HasSuffix(key, ".*") {
			return nil, model.Invalidf("%s.key.key is %q: name one key, such as temperature or temperature.12", path, key)
		}
		slot, known := set.slots[key]
		if !known {
			slot = len(set.keys)
			set.slots[key], set.keys = slot, append(set.keys, key)
		}
		of.slots = append(of.slots, slot)
		return func(f *facts) model.Value { return f.known[slot].Value }, nil
	case "CONSTANT":
		constant := predicate.Scalar(d.Value)
		return func(*facts) model.Value { return constant }, nil
	case "ENTITY_FIELD":
		if entityFields[key] == nil {
			return nil, model.Invalidf("%s.key.key is %q: it must be name, label or type", path, key)
		}
		return entityFields[key], nil
	default:
		return nil, model.Invalidf("%s.key.type is %q: only TIME_SERIES, ENTITY_FIELD and CONSTANT are supported", path, d.Key.Type)
	}
}

// holds is false unless one of the rule's own keys has just come.
func (r *rule) holds(f *facts) bool {
	if !slices.ContainsFunc(r.slots, func(slot int) bool { return f.fresh[slot] }) {
		return false
	}
	for _, filter := range r.filters {
		if !filter.test(filter.input(f)) {
			return false
		}
	}
	return true
}

// describe makes an alarm's details, with each ${key} of the condition filled in.
func (r *rule) describe(keys []string, f *facts) json.RawMessage {
	var details struct {
		Data        string          `json:"data,omitempty"`
		DashboardID json.RawMessage `json:"dashboardId,omitempty"`
	}
	var pairs []string
	for _, slot := range r.slots {
		pairs = append(pairs, "${"+keys[slot]+"}", f.known[slot].Value.String())
	}
	if details.Data = r.details; strings.Contains(r.details, "${") {
		details.Data = strings.NewReplacer(pairs...).Replace(r.details)
	}
	if string(r.dashboard) != "null" {
		details.DashboardID = r.dashboard
	}
	encoded, _ := json.Marshal(details) // a string, and JSON that has been decoded once
	return encoded
}
