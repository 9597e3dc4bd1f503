package alarms

import (
	"cmp"
	"context"
	"slices"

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
		Profile(id uuid.UUID) *model.Profile
	}
	Latest interface {
		Latest(ctx context.Context, entity uuid.UUID, keys ...string) (map[string]model.Newest, error)
	}
	Column func(ctx context.Context, tenant uuid.UUID, scope model.Scope, key string) (Column, error)
}

// Engine runs the alarm rules for the devices of one lane. It serves one goroutine.
type Engine struct {
	sources  Sources
	lane     int
	replay   bool
	compiled map[uuid.UUID]compiledProfile
	memory   *memory
	draft    *alarm.Draft
	uploads  uploads
	// watchingSince is the time from which no report has passed the engine by, or never.
	watchingSince int64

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

// NewEngine makes the engine of a lane. Its timers stand still until Watch is called.
func NewEngine(sources Sources, lane int) *Engine {
	return &Engine{
		sources: sources, lane: lane, compiled: map[uuid.UUID]compiledProfile{}, draft: sources.Alarms.Draft(),
		uploads: uploads{}, watchingSince: never,
	}
}

// NewReplayEngine makes an engine for old reports. It remembers only those it
// is given, raises no alarm for a time that one already covers, and leaves
// alone an alarm that newer readings uphold. It passes over client attributes.
func NewReplayEngine(sources Sources) *Engine {
	engine := NewEngine(sources, 0)
	engine.replay, engine.memory = true, newMemory(0)
	return engine
}

// Missed tells the engine that reports have passed it by. It will ask the
// store of latest values what it has missed of each device.
func (e *Engine) Missed() { clear(e.compiled) }

// Evaluate runs the rules over a report's attributes, or its readings in time order, and adds what happened to r.Events.
func (e *Engine) Evaluate(ctx context.Context, r *report.Report) error {
	rules, err := e.rulesOf(ctx, r)
	if rules == nil {
		return err
	}
	if len(r.Attributes) > 0 {
		return e.takeUpload(ctx, r, rules)
	}
	e.inputs = e.inputs[:0]
	for i := 0; i < len(r.Readings) && len(rules.keys.list) > 0; i++ {
		reading := &r.Readings[i]
		if slot, ok := rules.keys.slots[reading.Key]; ok {
			e.inputs = append(e.inputs, input{slot, model.Newest{Time: reading.Time, Arrived: r.Raw.Trace.Arrived, Value: reading.Value}})
		}
	}
	return e.run(ctx, r, rules, e.inputs)
}

// EvaluatePresent ends a replay: it runs the rules on the latest values of the
// report's device, so that an alarm which old readings raised does not outlast its cause.
func (e *Engine) EvaluatePresent(ctx context.Context, r *report.Report) error {
	rules, err := e.rulesOf(ctx, r)
	if rules == nil || len(rules.keys.list) == 0 {
		return err
	}
	latest, err := e.sources.Latest.Latest(ctx, r.Device.ID, rules.keys.list...)
	if err != nil {
		return err
	}
	var inputs []input
	for key, newest := range latest {
		inputs = append(inputs, input{rules.keys.slots[key], newest})
	}
	return e.run(ctx, r, rules, inputs)
}

func (e *Engine) run(ctx context.Context, r *report.Report, rules *ruleSet, inputs []input) error {
	if len(inputs) == 0 {
		return nil
	}
	device, err := e.receive(ctx, r, rules)
	if err != nil {
		return err
	}
	slices.SortStableFunc(inputs, func(a, b input) int { return cmp.Compare(a.Time, b.Time) })
	f, ignored := &rules.facts, 0
	for len(inputs) > 0 {
		at, arrived := inputs[0].Time, inputs[0].Arrived
		f.begin(moment{time: at, watch: e.memory.clock.watch, sampled: true})
		for ; len(inputs) > 0 && inputs[0].Time == at; inputs = inputs[1:] {
			if e.memory.learn(device, inputs[0].slot, inputs[0].Newest) {
				f.fresh[inputs[0].slot] = true
			} else {
				ignored++
			}
		}
		rules.endSilences()
		if err := e.apply(ctx, occasion{r, r.Raw.Trace, min(at, arrived)}, rules); err != nil {
			return err
		}
	}
	if ignored > 0 {
		r.Note("late or repeated readings moved no rule: %d", ignored)
	}
	e.setTimer(device)
	return nil
}

// rulesOf gives nil, and fails the report, if its profile's rules cannot work.
func (e *Engine) rulesOf(ctx context.Context, r *report.Report) (*ruleSet, error) {
	if held := e.compiled[r.Profile.ID]; held.profile == r.Profile {
		return held.rules, nil
	}
	rules, err := compile(r.Profile.Alarms)
	if err != nil {
		r.Fail("bad_rule: %v", err)
		return nil, nil
	}
	if err := e.connect(ctx, rules, r.Profile.TenantID); err != nil {
		return nil, err
	}
	e.compiled[r.Profile.ID] = compiledProfile{r.Profile, rules}
	return rules, nil
}

func (e *Engine) load(ctx context.Context) (err error) {
	if e.memory == nil {
		e.memory, err = loadMemory(ctx, e.sources.DB, e.lane)
	}
	return err
}

// receive is turnTo for a report that has come, and so shows how far the lane is.
func (e *Engine) receive(ctx context.Context, r *report.Report, rules *ruleSet) (*deviceMemory, error) {
	if err := e.load(ctx); err != nil {
		return nil, err
	}
	e.memory.clock.advance(e.watchingSince, r.Raw.Trace.Arrived)
	device := e.turnTo(ctx, r, rules)
	err := e.ring(ctx, r, device)
	if len(rules.timers)+len(rules.attributes.list) > 0 {
		device.last = lastReport{r.Raw.Trace.Arrived, r.Raw.Sender}
	}
	return device, err
}

// turnTo makes what is known of the report's device the facts of the rules.
func (e *Engine) turnTo(ctx context.Context, r *report.Report, rules *ruleSet) *deviceMemory {
	device := e.memory.of(r.Device.ID)
	stale := device.rules != rules
	if stale {
		device.follow(rules)
	}
	f := &rules.facts
	f.device, f.profile, f.known, f.tracks = r.Device, r.Profile, device.known, device.tracks
	if stale && !e.replay && len(device.keys) > 0 {
		// An event may be dated after reports that have yet to run.
		e.learnMissed(ctx, device, min(r.Raw.Trace.Arrived, e.memory.clock.through))
	}
	return device
}

// learnMissed takes the readings that arrived before a time and have not been through the rules.
func (e *Engine) learnMissed(ctx context.Context, device *deviceMemory, before int64) {
	rules := device.rules
	rules.facts.begin(moment{watch: e.memory.clock.watch})
	// Alarms must run while that store is down; they then go by their own memory.
	latest, _ := e.sources.Latest.Latest(ctx, device.id, device.keys...)
	for key, newest := range latest {
		// The store already holds this batch, and after a crash perhaps later ones.
		if slot := rules.keys.slots[key]; newest.Arrived < before {
			rules.facts.fresh[slot] = e.memory.learn(device, slot, newest)
		}
	}
	rules.breakStreaks()
	rules.endSilences()
}

// Changes hands over what must be committed for the reports since the last call.
func (e *Engine) Changes() (changes []db.Change) {
	clear(e.uploads)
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
	clear(e.uploads)
	if e.draft, e.memory = e.sources.Alarms.Draft(), nil; e.replay {
		e.memory = newMemory(0)
	}
}
