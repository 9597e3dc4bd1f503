package query

import (
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/model"
)

// AlarmFilter selects alarms. A zero field selects all.
type AlarmFilter struct {
	StartTs                int64            `json:"startTs" doc:"The earliest createdTime."`
	EndTs                  int64            `json:"endTs" doc:"The latest createdTime."`
	TimeWindow             int64            `json:"timeWindow" doc:"So many milliseconds back from now, in place of startTs and endTs."`
	TypeList               []string         `json:"typeList"`
	StatusList             []string         `json:"statusList" doc:"ANY, ACTIVE, CLEARED, ACK or UNACK."`
	SeverityList           []model.Severity `json:"severityList"`
	AssigneeID             *model.EntityID  `json:"assigneeId"`
	SearchPropagatedAlarms bool             `json:"searchPropagatedAlarms"`
}

// AlarmPageLink selects alarms and asks for one page of them.
type AlarmPageLink struct {
	PageLink
	AlarmFilter
}

// AlarmQuery asks for a page of the alarms of the entities that match.
type AlarmQuery struct {
	EntityFilter EntityFilter  `json:"entityFilter"`
	KeyFilters   []KeyFilter   `json:"keyFilters" doc:"All must hold for the entity."`
	PageLink     AlarmPageLink `json:"pageLink"`
	EntityFields []Key         `json:"entityFields"`
	LatestValues []Key         `json:"latestValues"`
	AlarmFields  []Key         `json:"alarmFields"`
}

// AlarmCountQuery says which alarms to count.
type AlarmCountQuery struct {
	EntityFilter *EntityFilter `json:"entityFilter" doc:"Leave it out for the alarms of all entities."`
	KeyFilters   []KeyFilter   `json:"keyFilters"`
	AlarmFilter
}

// AlarmData is an alarm, the entity under which it was found, and the values asked for.
type AlarmData struct {
	alarm.Info
	EntityID model.EntityID                `json:"entityId"`
	Latest   map[string]map[string]TsValue `json:"latest"`
}

func (f *AlarmFilter) at(now int64) alarm.Filter {
	filter := alarm.Filter{
		Propagated: f.SearchPropagatedAlarms, Statuses: f.StatusList, Types: f.TypeList, Severities: f.SeverityList,
		Assignee: f.AssigneeID.UUID(), From: f.StartTs, To: f.EndTs,
	}
	if f.TimeWindow > 0 {
		filter.From, filter.To = now-f.TimeWindow, 0
	}
	return filter
}

// alarmField is a key of type AlarmField.
type alarmField struct {
	// sortProperty is the alarm service's name for it, if that can sort by it.
	sortProperty string
	value        func(*alarm.Info) model.Value
}

var alarmFields = func() map[string]alarmField {
	fields := map[string]alarmField{
		"createdTime":           {"createdTime", func(a *alarm.Info) model.Value { return model.Int(a.CreatedTime) }},
		"startTs":               {"startTs", func(a *alarm.Info) model.Value { return model.Int(a.StartTs) }},
		"endTs":                 {"endTs", func(a *alarm.Info) model.Value { return model.Int(a.EndTs) }},
		"ackTs":                 {"ackTs", func(a *alarm.Info) model.Value { return model.Int(a.AckTs) }},
		"clearTs":               {"clearTs", func(a *alarm.Info) model.Value { return model.Int(a.ClearTs) }},
		"assignTs":              {"assignTs", func(a *alarm.Info) model.Value { return model.Int(a.AssignTs) }},
		"type":                  {"type", func(a *alarm.Info) model.Value { return model.String(a.Type) }},
		"severity":              {"severity", func(a *alarm.Info) model.Value { return model.String(string(a.Severity)) }},
		"status":                {"status", func(a *alarm.Info) model.Value { return model.String(a.Status) }},
		"originator":            {"", func(a *alarm.Info) model.Value { return model.String(a.OriginatorName) }},
		"originatorLabel":       {"", func(a *alarm.Info) model.Value { return model.String(a.OriginatorLabel) }},
		"originatorDisplayName": {"", func(a *alarm.Info) model.Value { return model.String(a.OriginatorDisplayName) }},
		"originatorType":        {"", func(a *alarm.Info) model.Value { return model.String(a.Originator.EntityType) }},
		"details":               {"", func(a *alarm.Info) model.Value { return model.String(string(a.Details)) }},
		"assignee":              {"", assigneeOf},
	}
	for _, moment := range []string{"start", "end", "ack", "clear", "assign"} {
		fields[moment+"Time"] = fields[moment+"Ts"]
	}
	return fields
}()

func assigneeOf(a *alarm.Info) model.Value {
	if a.Assignee == nil {
		return model.Value{}
	}
	return model.String(a.Assignee.Email)
}

func (q *AlarmQuery) check() error {
	if len(q.AlarmFields) > maxAlarmFields {
		return model.Invalidf("alarmFields has over %d keys", maxAlarmFields)
	}
	for i, key := range q.AlarmFields {
		if key.Type != AlarmField {
			return notOneOf(fmt.Sprintf("alarmFields[%d].type", i), key.Type, []string{AlarmField})
		}
	}
	switch order := q.PageLink.SortOrder; {
	case order == nil:
	case order.Key.Type != AlarmField:
		if err := order.Key.checkDeciding(sortKeyPath); err != nil {
			return err
		}
	case alarmFields[order.Key.Key].value == nil:
		return notOneOf(sortKeyPath+".key", order.Key.Key, slices.Sorted(maps.Keys(alarmFields)))
	}
	return q.PageLink.check()
}
