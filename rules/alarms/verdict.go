package alarms

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
)

// occasion is why the rules run. The report, or its stand-in, collects what they do.
type occasion struct {
	*report.Report
	// trace is what an alarm links to, and may be zero.
	trace report.TraceID
	// at dates the alarm's change, in Unix nanoseconds.
	at int64
}

func (o occasion) traceID() string {
	if o.trace.Arrived == 0 {
		return ""
	}
	return o.trace.String()
}

// apply has the rules judge the present facts, and acts on their verdicts.
func (e *Engine) apply(ctx context.Context, o occasion, set *ruleSet) error {
	for _, rules := range set.alarms {
		if !rules.concerned(&set.facts) {
			continue
		}
		active := e.draft.Active(o.Device.ID, rules.alarmType)
		if verdict := rules.judge(&set.facts, active != nil); verdict != nil {
			if err := e.enact(ctx, o, verdict, active); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *Engine) enact(ctx context.Context, o occasion, verdict *rule, active *model.Alarm) error {
	ts := time.Unix(0, o.at).UnixMilli()
	switch {
	case active == nil:
		return e.raise(ctx, o, verdict, ts)
	case e.replay && ts < active.EndTs:
	case verdict == verdict.of.clear:
		next := *active
		next.Cleared, next.ClearTraceID = true, o.traceID()
		if next.ClearTs = max(ts, time.Unix(0, o.Raw.Trace.Arrived).UnixMilli(), next.StartTs); verdict.details != "" {
			next.Details = verdict.describe()
		}
		e.announce(o, model.AlarmCleared, next)
	case rank(verdict.severity) <= rank(active.Severity):
		next := *active
		next.Severity, next.EndTs, next.Details = verdict.severity, max(ts, next.EndTs), verdict.describe()
		if next.Severity == active.Severity {
			e.draft.Put(next)
		} else {
			e.announce(o, model.AlarmEscalated, next)
		}
	}
	return nil
}

func (e *Engine) raise(ctx context.Context, o occasion, create *rule, ts int64) error {
	if e.replay {
		if covered, err := e.sources.Alarms.Covers(ctx, o.Device.ID, create.of.alarmType, ts); covered || err != nil {
			return err
		}
	}
	e.announce(o, model.AlarmRaised, model.Alarm{
		ID: uuid.Must(uuid.NewV7()), CreatedTime: time.Now().UnixMilli(),
		TenantID: o.Device.TenantID, CustomerID: o.Device.CustomerID, OriginatorType: "DEVICE", OriginatorID: o.Device.ID,
		Type: create.of.alarmType, Severity: create.severity, StartTs: ts, EndTs: ts,
		Details: create.describe(), Propagation: create.of.propagation, TraceID: o.traceID(), SenderID: o.Raw.Sender,
	})
	return nil
}

func (e *Engine) announce(o occasion, change model.AlarmChange, changed model.Alarm) {
	e.draft.Put(changed)
	o.Events = append(o.Events, model.AlarmEvent{Change: change, Alarm: changed})
	o.Note("%s %s %s", change, changed.Severity, changed.Type)
}

// standIn takes the place of a report where a timer or an event runs a device's
// rules at a time. The rules are nil if the device is gone, or they cannot work.
func (e *Engine) standIn(ctx context.Context, id uuid.UUID, at int64) (*report.Report, *ruleSet, error) {
	r := &report.Report{Device: e.sources.Devices.Device(id), StandIn: true}
	if r.Device != nil {
		r.Profile = e.sources.Devices.Profile(r.Device.ProfileID)
	}
	if r.Profile == nil {
		return nil, nil, nil
	}
	r.Raw.Trace = report.TraceID{Arrived: at, Lane: uint16(e.lane)}
	if device := e.memory.devices[id]; device != nil {
		r.Raw.Sender = device.last.sender
	}
	rules, err := e.rulesOf(ctx, r)
	return r, rules, err
}

// collect keeps a stand-in that has changed an alarm, and gives it the last known readings for actions to name.
func collect(standIns []*report.Report, r *report.Report, device *deviceMemory) []*report.Report {
	if len(r.Events) == 0 {
		return standIns
	}
	for slot, known := range device.known {
		if known.Value.Kind() != model.KindNone {
			r.Readings = append(r.Readings, model.Reading{Key: device.keys[slot], Time: known.Time, Value: known.Value})
		}
	}
	return append(standIns, r)
}
