package rest

import (
	"context"
	"fmt"

	"github.com/danielgtaylor/huma/v2"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

func (s *server) alarmListRoutes() {
	handle(s, get("/api/alarms", tenantUsers, "List alarms"), listAlarms[allAlarmsInput](s))
	handle(s, get("/api/v2/alarms", tenantUsers, "List alarms by statuses, severities and types"), listAlarms[allAlarmsV2Input](s))
	handle(s, get("/api/alarm/{id}/{entityId}", tenantUsers, "List an entity's alarms, propagated ones included"), listAlarms[entityAlarmsInput](s))
	handle(s, get("/api/v2/alarm/{entityType}/{entityId}", tenantUsers, "List an entity's alarms by statuses, severities and types"),
		listAlarms[entityAlarmsV2Input](s))
	handle(s, get("/api/alarm/highestSeverity/{entityType}/{entityId}", tenantUsers, "Read the highest severity of an entity's alarms"), s.highestSeverity)
	handle(s, get("/api/alarm/types", tenantUsers, "List the types of alarms"), s.listAlarmTypes)
}

// AlarmPageQuery is what every list of alarms takes.
type AlarmPageQuery struct {
	PageQuery
	StartTime int64 `query:"startTime" doc:"Earliest createdTime."`
	EndTime   int64 `query:"endTime" doc:"Latest createdTime."`
}

func (q AlarmPageQuery) paging() AlarmPageQuery { return q }

// AlarmQuery is the filter of ThingsBoard's first version.
type AlarmQuery struct {
	SearchStatus string    `query:"searchStatus" doc:"ANY, ACTIVE, CLEARED, ACK or UNACK."`
	Status       string    `query:"status" doc:"ACTIVE_UNACK, ACTIVE_ACK, CLEARED_UNACK or CLEARED_ACK."`
	AssigneeID   uuid.UUID `query:"assigneeId"`
}

func (q AlarmQuery) filter() (alarm.Filter, error) {
	if q.SearchStatus != "" && q.Status != "" {
		return alarm.Filter{}, model.Invalidf("give searchStatus or status, not both")
	}
	return alarm.Filter{Statuses: listConstants[string](q.SearchStatus, q.Status), Assignee: q.AssigneeID}, nil
}

// AlarmQueryV2 is the filter of the second version. Its lists are comma-separated, repeated or both.
type AlarmQueryV2 struct {
	StatusList   []string  `query:"statusList,explode" doc:"Of ANY, ACTIVE, CLEARED, ACK and UNACK."`
	SeverityList []string  `query:"severityList,explode"`
	TypeList     []string  `query:"typeList,explode"`
	AssigneeID   uuid.UUID `query:"assigneeId"`
}

func (q AlarmQueryV2) filter() (alarm.Filter, error) { //nolint:unparam // the first version can fail
	return alarm.Filter{
		Statuses: listConstants[string](q.StatusList...), Severities: listConstants[model.Severity](q.SeverityList...),
		Types: listItems(q.TypeList...), Assignee: q.AssigneeID,
	}, nil
}

// AlarmHolderPath names the entity under which alarms are listed.
type AlarmHolderPath struct {
	EntityType string    `path:"entityType"`
	EntityID   uuid.UUID `path:"entityId"`
}

func (p AlarmHolderPath) holder() model.EntityID {
	return model.EntityID{EntityType: p.EntityType, ID: p.EntityID}
}

type allAlarmsInput struct {
	AlarmPageQuery
	AlarmQuery
}

type allAlarmsV2Input struct {
	AlarmPageQuery
	AlarmQueryV2
}

type entityAlarmsInput struct {
	// The router wants one name for this part of the path, which elsewhere is an alarm's id.
	EntityType string    `path:"id" doc:"The entity's type, such as DEVICE or ASSET."`
	EntityID   uuid.UUID `path:"entityId"`
	AlarmPageQuery
	AlarmQuery
}

func (in entityAlarmsInput) holder() model.EntityID {
	return AlarmHolderPath{in.EntityType, in.EntityID}.holder()
}

type entityAlarmsV2Input struct {
	AlarmHolderPath
	AlarmPageQuery
	AlarmQueryV2
}

type alarmFilterInput interface{ filter() (alarm.Filter, error) }

// alarmFilter confines the input's filter to the entity in its path, if it has one.
func (s *server) alarmFilter(ctx context.Context, in alarmFilterInput) (alarm.Filter, error) {
	filter, err := in.filter()
	path, confined := in.(interface{ holder() model.EntityID })
	if err != nil || !confined {
		return filter, err
	}
	holder, err := s.Entities.Subject(ctx, callerOf(ctx), auth.Read, path.holder())
	filter.Entities, filter.Propagated = []uuid.UUID{holder.ID}, true
	return filter, err
}

func listAlarms[I interface {
	alarmFilterInput
	paging() AlarmPageQuery
}](s *server) func(context.Context, *I) (db.Page[alarm.Info], error) {
	return func(ctx context.Context, in *I) (db.Page[alarm.Info], error) {
		filter, err := s.alarmFilter(ctx, *in)
		if err != nil {
			return db.Page[alarm.Info]{}, err
		}
		page := (*in).paging()
		filter.From, filter.To = page.StartTime, page.EndTime
		return s.Alarms.List(ctx, callerOf(ctx), filter, page.link())
	}
}

type highestSeverityInput struct {
	AlarmHolderPath
	AlarmQuery
}

// highestSeverity answers with a JSON string, or with no body if there is no alarm.
func (s *server) highestSeverity(ctx context.Context, in *highestSeverityInput) (func(huma.Context), error) {
	filter, err := s.alarmFilter(ctx, in)
	if err != nil {
		return nil, err
	}
	severity, err := s.Alarms.HighestSeverity(ctx, callerOf(ctx), filter)
	return func(answer huma.Context) {
		if severity != "" {
			answer.SetHeader("Content-Type", jsonType)
			_, _ = fmt.Fprintf(answer.BodyWriter(), "%q", severity) // a client that has left needs no answer
		}
	}, err
}

func (s *server) listAlarmTypes(ctx context.Context, in *PageQuery) (db.Page[alarm.Subtype], error) {
	return s.Alarms.Types(ctx, callerOf(ctx), in.link())
}
