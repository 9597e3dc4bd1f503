package alarms

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
)

// Sources are where an Engine looks things up.
type Sources struct {
	DB      db.DB
	Alarms  *alarm.Service
	Devices interface {
		Device(id uuid.UUID) *model.Device
	}
	Latest interface {
		Latest(ctx context.Context, entity uuid.UUID, keys ...string) (map[string]model.Newest, error)
	}
}

// Engine runs the alarm rules for the devices of one lane. It serves one goroutine.
type Engine struct {
	sources  Sources
	lane     int
	replay   bool
	compiled map[uuid.UUID]compiledProfile
	memory   *memory
	draft    *alarm.Draft

	facts  facts
	inputs []input
}

type compiledProfile struct {
	profile *model.Profile
	rules   *ruleSet
}

// input is a reading of a key that a rule looks at.
type input struct {
	slot int
	model.Newest
}

// NewEngine makes the engine of a lane.
func NewEngine(sources Sources, lane int) *Engine {
	return &Engine{sources: sources, lane: lane, compiled: map[uuid.UUID]compiledProfile{}, draft: sources.Alarms.Draft()}
}

// NewReplayEngine makes an engine for old reports. It remembers only those it
// is given, raises no alarm for a time that one already covers, and leaves
// alone an alarm that newer readings uphold.
func NewReplayEngine(sources Sources) *Engine {
	engine := NewEngine(sources, 0)
	engine.replay, engine.memory = true, newMemory(0)
	return engine
}

// Missed tells the engine that reports have passed it by. It will ask the
// store of latest values what it has missed of each device.
func (e *Engine) Missed() { clear(e.compiled) }

// Evaluate runs the rules over a report's readings in time order, and adds what happened to r.Events.
func (e *Engine) Evaluate(ctx context.Context, r *report.Report) error {
	rules, err := e.rulesOf(r.Profile)
	if err != nil {
		r.Fail("bad_rule: %v", err)
		return nil
	}
	e.inputs = e.inputs[:0]
	for i := 0; i < len(r.Readings) && len(rules.keys) > 0; i++ {
		reading := &r.Readings[i]
		if slot, ok := rules.slots[reading.Key]; ok {
			e.inputs = append(e.inputs, input{slot, model.Newest{Time: reading.Time, Arrived: r.Raw.Trace.Arrived, Value: reading.Value}})
		}
	}
	return e.run(ctx, r, rules, e.inputs)
}

// EvaluatePresent ends a replay: it runs the rules on the latest values of the
// report's device, so that an alarm which old readings raised does not outlast its cause.
func (e *Engine) EvaluatePresent(ctx context.Context, r *report.Report) error {
	rules, err := e.rulesOf(r.Profile)
	if err != nil || len(rules.keys) == 0 {
		return err
	}
	latest, err := e.sources.Latest.Latest(ctx, r.Device.ID, rules.keys...)
	if err != nil {
		return err
	}
	var inputs []input
	for key, newest := range latest {
		inputs = append(inputs, input{rules.slots[key], newest})
	}
	return e.run(ctx, r, rules, inputs)
}

func (e *Engine) run(ctx context.Context, r *report.Report, rules *ruleSet, inputs []input) error {
	if len(inputs) == 0 {
		return nil
	}
	device, err := e.recall(ctx, r, rules)
	if err != nil {
		return err
	}
	e.facts = facts{r.Device, r.Profile, device.known, slices.Grow(e.facts.fresh[:0], len(rules.keys))[:len(rules.keys)]}
	slices.SortStableFunc(inputs, func(a, b input) int { return cmp.Compare(a.Time, b.Time) })
	ignored := 0
	for len(inputs) > 0 {
		clear(e.facts.fresh)
		moment, arrived := inputs[0].Time, inputs[0].Arrived
		for ; len(inputs) > 0 && inputs[0].Time == moment; inputs = inputs[1:] {
			if e.memory.learn(device, inputs[0].slot, inputs[0].Newest) {
				e.facts.fresh[inputs[0].slot] = true
			} else {
				ignored++
			}
		}
		for i := range rules.alarms {
			if err := e.apply(ctx, r, rules, &rules.alarms[i], min(moment, arrived)); err != nil {
				return err
			}
		}
	}
	if ignored > 0 {
		r.Note("late or repeated readings moved no rule: %d", ignored)
	}
	return nil
}

func (e *Engine) rulesOf(profile *model.Profile) (*ruleSet, error) {
	if held := e.compiled[profile.ID]; held.profile == profile {
		return held.rules, nil
	}
	rules, err := compile(profile.Alarms)
	if err == nil {
		e.compiled[profile.ID] = compiledProfile{profile, rules}
	}
	return rules, err
}

// recall gives what is known of the report's device, laid out for the rules.
func (e *Engine) recall(ctx context.Context, r *report.Report, rules *ruleSet) (device *deviceMemory, err error) {
	if e.memory == nil {
		if e.memory, err = loadMemory(ctx, e.sources.DB, e.lane); err != nil {
			return nil, err
		}
	}
	if device = e.memory.of(r.Device.ID); device.rules == rules {
		return device, nil
	}
	if device.follow(rules); e.replay {
		return device, nil
	}
	// Alarms must run while that store is down; they then go by their own memory.
	latest, _ := e.sources.Latest.Latest(ctx, device.id, rules.keys...)
	for key, newest := range latest {
		// The store already holds this batch, and after a crash perhaps later ones.
		if newest.Arrived < r.Raw.Trace.Arrived {
			e.memory.learn(device, rules.slots[key], newest)
		}
	}
	return device, nil
}

// apply runs the rules of one alarm type on the present facts.
func (e *Engine) apply(ctx context.Context, r *report.Report, set *ruleSet, rules *alarmRules, at int64) error {
	breached := slices.IndexFunc(rules.create, func(create rule) bool { return create.holds(&e.facts) })
	active := e.draft.Active(r.Device.ID, rules.alarmType)
	ts := time.Unix(0, at).UnixMilli()
	switch {
	case e.replay && active != nil && ts < active.EndTs:
	case breached >= 0 && active == nil:
		return e.raise(ctx, r, set, rules, &rules.create[breached], ts)
	case breached >= 0 && rank(rules.create[breached].severity) <= rank(active.Severity):
		create, next := &rules.create[breached], *active
		next.Severity, next.EndTs, next.Details = create.severity, max(ts, next.EndTs), create.describe(set.keys, &e.facts)
		if next.Severity == active.Severity {
			e.draft.Put(next)
		} else {
			e.announce(r, model.AlarmEscalated, next)
		}
	case breached < 0 && active != nil && rules.clear != nil && rules.clear.holds(&e.facts):
		next := *active
		next.Cleared, next.ClearTraceID = true, r.Raw.Trace.String()
		if next.ClearTs = max(ts, time.Unix(0, r.Raw.Trace.Arrived).UnixMilli()); rules.clear.details != "" {
			next.Details = rules.clear.describe(set.keys, &e.facts)
		}
		e.announce(r, model.AlarmCleared, next)
	}
	return nil
}

func (e *Engine) raise(ctx context.Context, r *report.Report, set *ruleSet, rules *alarmRules, create *rule, ts int64) error {
	if e.replay {
		if covered, err := e.sources.Alarms.Covers(ctx, r.Device.ID, rules.alarmType, ts); covered || err != nil {
			return err
		}
	}
	e.announce(r, model.AlarmRaised, model.Alarm{
		ID: uuid.Must(uuid.NewV7()), CreatedTime: time.Now().UnixMilli(),
		TenantID: r.Device.TenantID, CustomerID: r.Device.CustomerID, OriginatorType: "DEVICE", OriginatorID: r.Device.ID,
		Type: rules.alarmType, Severity: create.severity, StartTs: ts, EndTs: ts,
		Details: create.describe(set.keys, &e.facts), Propagation: rules.propagation, TraceID: r.Raw.Trace.String(),
		SenderID: r.Raw.Sender,
	})
	return nil
}

func (e *Engine) announce(r *report.Report, change model.AlarmChange, changed model.Alarm) {
	e.draft.Put(changed)
	r.Events = append(r.Events, model.AlarmEvent{Change: change, Alarm: changed})
	r.Note("%s %s %s", change, changed.Severity, changed.Type)
}

// Changes hands over what must be committed for the reports since the last call.
func (e *Engine) Changes() (changes []db.Change) {
	if !e.draft.Empty() {
		changes, e.draft = append(changes, e.draft.Apply), e.sources.Alarms.Draft()
	}
	if e.memory == nil || e.replay {
		return changes
	}
	if change := e.memory.save(func(id uuid.UUID) bool { return e.sources.Devices.Device(id) != nil }); change != nil {
		changes = append(changes, change)
	}
	return changes
}

// Discard forgets all that has not been committed.
func (e *Engine) Discard() {
	if e.draft, e.memory = e.sources.Alarms.Draft(), nil; e.replay {
		e.memory = newMemory(0)
	}
}
