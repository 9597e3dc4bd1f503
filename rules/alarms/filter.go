package alarms

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/predicate"
)

// source yields a value from the present facts, or the zero Value if there is none.
type source = func() model.Value

// placeholder is a name that a rule's details use.
type placeholder struct {
	text  string
	value source
}

// offer lets the rule's details name a value.
func (r *rule) offer(name string, value source) {
	if text := "${" + name + "}"; strings.Contains(r.details, text) {
		r.placeholders = append(r.placeholders, placeholder{text, value})
	}
}

func (set *ruleSet) compileFilter(r *rule, d *filterDefinition, path string) (func() bool, error) {
	input, err := set.input(r, d, path)
	if err != nil {
		return nil, err
	}
	if r.offer(d.Key.Key, input); d.Predicate.Type == "NO_DATA" {
		return set.compileNoData(r, d, path)
	}
	test, err := d.Predicate.Compile(path+".predicate", func(from predicate.DynamicValue, path string) (source, error) {
		return set.dynamic(r, &from, path)
	})
	return func() bool { return test(input()) }, err
}

func (set *ruleSet) compileNoData(r *rule, d *filterDefinition, path string) (func() bool, error) {
	switch {
	case d.Key.Type != "TIME_SERIES":
		return nil, model.Invalidf("%s.key.type is %q: NO_DATA needs a TIME_SERIES key", path, d.Key.Type)
	case r.streak != nil:
		return nil, model.Invalidf("%s.predicate.type is NO_DATA, which has its own duration: make spec.type SIMPLE", path)
	}
	limit, err := set.length(r, d.Predicate.Unit, &d.Predicate.Duration, path+".predicate", "duration")
	silence := set.addTrack(r.of.alarmType, r.severity, d.Key.Key, len(r.filters))
	set.timers = append(set.timers, timer{rule: r, track: silence, limit: limit, silentKey: set.keys.slots[d.Key.Key]})
	return func() bool { return set.facts.tracks[silence].reached }, err
}

var entityFields = map[string]func(*facts) string{
	"name":  func(f *facts) string { return f.device.Name },
	"label": func(f *facts) string { return f.device.Label },
	"type":  func(f *facts) string { return f.profile.Name },
}

func (set *ruleSet) input(r *rule, d *filterDefinition, path string) (source, error) {
	f, key := &set.facts, d.Key.Key
	switch d.Key.Type {
	case "TIME_SERIES":
		if strings.TrimSpace(key) == "" || strings.HasSuffix(key, ".*") {
			return nil, model.Invalidf("%s.key.key is %q: name one key, such as temperature or temperature.12", path, key)
		}
		slot := set.keys.add(key)
		r.keys = append(r.keys, slot)
		return func() model.Value { return f.known[slot].Value }, nil
	case "ATTRIBUTE":
		if strings.TrimSpace(key) == "" {
			return nil, model.Invalidf("%s.key.key is blank: name an attribute", path)
		}
		slot := set.attributes.add(key)
		r.attributes = append(r.attributes, slot)
		return func() model.Value { return f.attribute(slot, f.device.ID) }, nil
	case "CONSTANT":
		constant := predicate.Scalar(d.Value)
		if constant.Kind() == model.KindNone {
			return nil, model.Invalidf("%s.value must be a number, text or boolean: it is what a CONSTANT tests", path)
		}
		return func() model.Value { return constant }, nil
	case "ENTITY_FIELD":
		field := entityFields[key]
		if field == nil {
			return nil, model.Invalidf("%s.key.key is %q: it must be name, label or type", path, key)
		}
		return func() model.Value { return model.String(field(f)) }, nil
	default:
		return nil, model.Invalidf("%s.key.type is %.40q: it must be TIME_SERIES, ATTRIBUTE, ENTITY_FIELD or CONSTANT", path, d.Key.Type)
	}
}

// ownerLevels are places in the line of inheritance.
var ownerLevels = map[string]int{"CURRENT_DEVICE": 0, "CURRENT_CUSTOMER": 1, "CURRENT_TENANT": 2}

// dynamic gives nil if there is no dynamic value, or only the empty one that ThingsBoard's forms leave behind.
func (set *ruleSet) dynamic(r *rule, d *predicate.DynamicValue, path string) (source, error) {
	if d == nil || d.SourceType == "" {
		return nil, nil
	}
	first, known := ownerLevels[d.SourceType]
	switch {
	case !known:
		return nil, model.Invalidf("%s.sourceType is %.40q: it must be CURRENT_DEVICE, CURRENT_CUSTOMER or CURRENT_TENANT", path, d.SourceType)
	case strings.TrimSpace(d.SourceAttribute) == "":
		return nil, model.Invalidf("%s.sourceAttribute is blank: name an attribute", path)
	}
	f, slot, end := &set.facts, set.attributes.add(d.SourceAttribute), first+1
	if d.Inherit {
		end = len(ownerLevels)
	}
	current := func() model.Value {
		owners := [...]uuid.UUID{f.device.ID, f.device.CustomerID, f.device.TenantID}
		for _, owner := range owners[first:end] {
			if value := f.attribute(slot, owner); value.Kind() != model.KindNone {
				return value
			}
		}
		return model.Value{}
	}
	r.offer(d.SourceAttribute, current)
	return current, nil
}

// amount yields a count, or nanoseconds. With neither a dynamic nor a default value it yields never.
type amount func() int64

// maxAmount is over 70 years, and leaves room to add to it.
const maxAmount = 1 << 61

var units = map[string]time.Duration{
	"MILLISECONDS": time.Millisecond, "SECONDS": time.Second, "MINUTES": time.Minute, "HOURS": time.Hour, "DAYS": 24 * time.Hour,
}

// length is an amount of time, in a member that has a unit beside it.
func (set *ruleSet) length(r *rule, unit string, d *amountDefinition, path, member string) (amount, error) {
	if units[unit] == 0 {
		return nil, model.Invalidf("%s.unit is %.40q: it must be MILLISECONDS, SECONDS, MINUTES, HOURS or DAYS", path, unit)
	}
	return set.amount(r, d, float64(units[unit]), path+"."+member)
}

func (set *ruleSet) amount(r *rule, d *amountDefinition, scale float64, path string) (amount, error) {
	read := func(value model.Value) (int64, bool) {
		number, ok := value.Number()
		return int64(min(math.Ceil(number*scale), maxAmount)), ok && number >= 0
	}
	current, err := set.dynamic(r, d.DynamicValue, path+".dynamicValue")
	if err != nil {
		return nil, err
	}
	if d.UserValue != nil {
		current = nil
	}
	given := cmp.Or(predicate.Scalar(d.UserValue), predicate.Scalar(d.DefaultValue), predicate.Scalar(d.StaticValue))
	fixed, ok := read(given)
	switch {
	case current != nil && given.Kind() == model.KindNone:
		fixed = never
	case !ok || current == nil && fixed == 0:
		return nil, model.Invalidf("%s.defaultValue must be a number above 0", path)
	case current == nil:
		return func() int64 { return fixed }, nil
	}
	return func() int64 {
		if found, ok := read(current()); ok {
			return found
		}
		return fixed
	}, nil
}
