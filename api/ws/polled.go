package ws

import (
	"context"
	"reflect"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/query"
)

type countReply struct {
	queryReply
	Count int64 `json:"count"`
}

type statusReply struct {
	queryReply
	Active bool `json:"active"`
}

type alarmsReply struct {
	dataReply[query.AlarmData]
	TotalEntities int64 `json:"totalEntities"`
}

// poll sends the answer to a query now, and after each rerun that changes it.
func poll[A any](ctx context.Context, s *session, sub *subscription, ask func(context.Context) (A, error), same func(a, b A) bool, show func(A) any) error {
	var shown *A
	sub.rerun = func(ctx context.Context) error {
		answer, err := ask(ctx)
		if err == nil && (shown == nil || !same(*shown, answer)) {
			shown = &answer
			s.send(show(answer))
		}
		return err
	}
	return sub.rerun(ctx)
}

func equal[T comparable](a, b T) bool { return a == b }

// watchAlarms comes before the first query, so that no change is missed.
func (s *session) watchAlarms(sub *subscription) error {
	if s.caller.TenantID == uuid.Nil {
		return auth.ErrDenied
	}
	sub.stopAlarms = s.Live.Subscribe(live.Topic{Kind: live.Alarms, ID: s.caller.TenantID}, func(live.Update) { s.alarmsChanged.notify() })
	return nil
}

func pollCount[Q any](ctx context.Context, s *session, sub *subscription, c command, count func(context.Context, auth.Caller, Q) (int64, error)) error {
	q, err := decodeQuery[Q](c)
	if err != nil {
		return err
	}
	ask := func(ctx context.Context) (int64, error) { return count(ctx, s.caller, q) }
	return poll(ctx, s, sub, ask, equal, func(count int64) any { return countReply{sub.reply(), count} })
}

func (s *session) startEntityCount(ctx context.Context, sub *subscription, c command) error {
	return pollCount(ctx, s, sub, c, s.Queries.Count)
}

func (s *session) startAlarmCount(ctx context.Context, sub *subscription, c command) error {
	if err := s.watchAlarms(sub); err != nil {
		return err
	}
	return pollCount(ctx, s, sub, c, s.Queries.CountAlarms)
}

func (s *session) startAlarmStatus(ctx context.Context, sub *subscription, c command) error {
	if c.OriginatorID.ID == uuid.Nil {
		return model.Invalidf(`originatorId is required, as {"entityType":"DEVICE","id":"<uuid>"}`)
	}
	if _, err := s.Entities.Subject(ctx, s.caller, auth.Read, c.OriginatorID); err != nil {
		return err
	}
	if err := s.watchAlarms(sub); err != nil {
		return err
	}
	sub.shown = []model.EntityID{c.OriginatorID}
	filter := alarm.Filter{Entities: []uuid.UUID{c.OriginatorID.ID}, Statuses: []string{"ACTIVE"}, Types: c.TypeList, Severities: c.SeverityList}
	ask := func(ctx context.Context) (bool, error) {
		count, err := s.Alarms.Count(ctx, s.caller, filter, "")
		return count > 0, err
	}
	return poll(ctx, s, sub, ask, equal, func(active bool) any { return statusReply{sub.reply(), active} })
}

type alarmPage = db.Page[query.AlarmData]

func (s *session) startAlarmData(ctx context.Context, sub *subscription, c command) error {
	q, err := decodeQuery[query.AlarmQuery](c)
	if err != nil {
		return err
	}
	if err := s.watchAlarms(sub); err != nil {
		return err
	}
	ask := func(ctx context.Context) (alarmsReply, error) {
		reply := alarmsReply{dataReply: dataReply[query.AlarmData]{queryReply: sub.reply()}}
		page, err := s.Queries.FindAlarms(ctx, s.caller, q)
		if err != nil {
			return reply, err
		}
		entities, err := s.Queries.Count(ctx, s.caller, query.CountQuery{EntityFilter: q.EntityFilter, KeyFilters: q.KeyFilters})
		// Clients warn of alarms left out when there are more entities than allowed, and none is left out here.
		reply.Data, reply.TotalEntities, reply.AllowedEntities = &page, entities, max(entities, maxEntities)
		return reply, err
	}
	same := func(a, b alarmsReply) bool { return reflect.DeepEqual(undated(*a.Data), undated(*b.Data)) }
	return poll(ctx, s, sub, ask, same, func(reply alarmsReply) any { return reply })
}

// undated leaves out the times of the values, since a field is dated by the query that read it.
func undated(page alarmPage) any {
	type row struct {
		alarm  alarm.Info
		values map[query.Key]string
	}
	return db.MapPage(page, func(data query.AlarmData) row {
		values := map[query.Key]string{}
		for keyType, cells := range data.Latest {
			for key, cell := range cells {
				values[query.Key{Type: keyType, Key: key}] = cell.Value
			}
		}
		return row{data.Info, values}
	})
}
