package alarms

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
)

// Column is one attribute of all of a tenant's entities, as last committed.
type Column interface {
	Get(entity uuid.UUID) (model.Datum, bool)
}

// scopes are in the order of precedence: a device cannot overrule what people have set.
var scopes = [...]model.Scope{model.ServerScope, model.SharedScope, model.ClientScope}

// uploads are the client attributes of the running batch, which no Column has yet.
type uploads map[upload]model.Value

type upload struct {
	device uuid.UUID
	key    string
}

// connect lets the rules read their attributes. They hold the columns, which keeps those loaded.
func (e *Engine) connect(ctx context.Context, rules *ruleSet, tenant uuid.UUID) (err error) {
	keys := rules.attributes.list
	columns := make([][len(scopes)]Column, len(keys))
	for slot, key := range keys {
		for i, scope := range scopes {
			if columns[slot][i], err = e.sources.Column(ctx, tenant, scope, key); err != nil {
				return err
			}
		}
	}
	rules.facts.attribute = func(slot int, owner uuid.UUID) model.Value {
		for i, column := range &columns[slot] {
			if len(e.uploads) > 0 && scopes[i] == model.ClientScope {
				if value, uploaded := e.uploads[upload{owner, keys[slot]}]; uploaded {
					return value
				}
			}
			if datum, has := column.Get(owner); has {
				return datum.Value
			}
		}
		return model.Value{}
	}
	return nil
}

// takeUpload runs the rules on a report of client attributes.
func (e *Engine) takeUpload(ctx context.Context, r *report.Report, rules *ruleSet) error {
	if e.replay || !slices.ContainsFunc(r.Attributes, func(sent model.Reading) bool { return rules.attributes.has(sent.Key) }) {
		return nil
	}
	device, err := e.receive(ctx, r, rules)
	if err != nil {
		return err
	}
	rules.facts.begin(moment{time: r.Raw.Trace.Arrived, watch: e.memory.clock.watch})
	for _, sent := range r.Attributes {
		if slot, used := rules.attributes.slots[sent.Key]; used {
			rules.facts.touched[slot] = true
			e.uploads[upload{device.id, rules.attributes.list[slot]}] = sent.Value.Clone()
		}
	}
	return e.applyAttributes(ctx, occasion{r, r.Raw.Trace, r.Raw.Trace.Arrived}, device)
}

// Hear runs the rules of the devices whose attributes people have changed. It gives a stand-in for each event that changed alarms.
func (e *Engine) Hear(ctx context.Context, events []event.Event) (standIns []*report.Report, err error) {
	for i := range events {
		heard := &events[i]
		if heard.OriginatorType != auth.TypeDevice || heard.Type != audit.AttributesUpdated && heard.Type != audit.AttributesDeleted {
			continue
		}
		if standIns, err = e.hear(ctx, standIns, heard); err != nil {
			return nil, err
		}
	}
	return standIns, nil
}

func (e *Engine) hear(ctx context.Context, standIns []*report.Report, heard *event.Event) ([]*report.Report, error) {
	if err := e.load(ctx); err != nil {
		return nil, err
	}
	at := time.UnixMilli(heard.CreatedTime).UnixNano()
	r, rules, err := e.standIn(ctx, heard.OriginatorID, at)
	if rules == nil || len(rules.attributes.list) == 0 {
		return standIns, err
	}
	keys := slices.DeleteFunc(keysOf(heard), func(key string) bool { return !rules.attributes.has(key) })
	if len(keys) == 0 {
		return standIns, nil
	}
	device := e.turnTo(ctx, r, rules)
	// An event overtakes the reports that wait, so it must not move the lane's clock.
	ahead := e.memory.clock
	ahead.advance(e.watchingSince, at)
	rules.facts.begin(moment{time: at, watch: ahead.watch})
	for _, key := range keys {
		rules.facts.touched[rules.attributes.slots[key]] = true
	}
	err = e.applyAttributes(ctx, occasion{Report: r, at: at}, device)
	return collect(standIns, r, device), err
}

// keysOf gives the attributes that an event tells of. One that cannot be read tells of none.
func keysOf(heard *event.Event) []string {
	if heard.Type == audit.AttributesDeleted {
		var deleted struct{ Attributes []string }
		_ = json.Unmarshal([]byte(heard.Data), &deleted)
		return deleted.Attributes
	}
	var saved map[string]json.RawMessage
	_ = json.Unmarshal([]byte(heard.Data), &saved)
	return slices.Collect(maps.Keys(saved))
}

func (e *Engine) applyAttributes(ctx context.Context, o occasion, device *deviceMemory) error {
	e.memory.touch(device)
	if err := e.apply(ctx, o, device.rules); err != nil {
		return err
	}
	// The attribute may have been a limit, which has now run out.
	err := e.ring(ctx, o.Report, device)
	e.setTimer(device)
	return err
}
