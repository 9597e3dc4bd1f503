package ws

import (
	"context"
	"errors"

	"github.com/millrace/millrace/internal/model"
)

// subscription is what one command has set going.
type subscription struct {
	header
	feeds []*feed
	// shown are the entities that the caller must stay able to read. onLoss runs when one is lost.
	shown  []model.EntityID
	onLoss step
	// rerun repeats the subscription's query, if it has one that can go stale.
	rerun step
	// stopAlarms is set if a change of alarms causes a rerun.
	stopAlarms func()
	// entities is the state of ENTITY_DATA.
	entities  *entityData
	throttled bool
	ended     bool
	// leave gives back the subscription's place under the limits.
	leave func()
}

// step is work for a subscription. If it fails, the client is told and the subscription ends.
type step func(ctx context.Context) error

var errLost = model.Forbiddenf("The entity was deleted, or you may no longer read it")

// starters begin a subscription and send its first message.
var starters = map[string]func(*session, context.Context, *subscription, command) error{
	typeTimeseries:  (*session).startTimeseries,
	typeAttributes:  (*session).startAttributes,
	typeEntityData:  (*session).startEntityData,
	typeEntityCount: (*session).startEntityCount,
	typeAlarmData:   (*session).startAlarmData,
	typeAlarmCount:  (*session).startAlarmCount,
	typeAlarmStatus: (*session).startAlarmStatus,
}

// execute runs one command. It takes the place of an earlier one of its type and id.
func (s *session) execute(c command) {
	sub := &subscription{header: c.header, onLoss: func(context.Context) error { return errLost }}
	if earlier := s.open[c.header]; earlier != nil {
		sub.entities = earlier.entities
		s.unsubscribe(earlier)
	}
	s.attempt(sub, func(ctx context.Context) (err error) {
		start := starters[c.Type]
		switch {
		case c.malformed != nil:
			return c.malformed
		case c.Type == typeHistory:
			return s.sendHistory(ctx, c)
		case start == nil:
			return model.Invalidf("type %.40q is unknown: use TIMESERIES, ATTRIBUTES, TIMESERIES_HISTORY, ENTITY_DATA, ENTITY_COUNT, ALARM_DATA, ALARM_COUNT or ALARM_STATUS", c.Type)
		case c.Unsubscribe:
			return nil
		}
		quotas := subscriptionQuotas(s.Entities.TenantLimits(s.caller.TenantID)).of(s.caller)
		if sub.leave, err = s.subscriptions.enter("subscriptions", quotas); err != nil {
			return model.Invalidf("Too many subscriptions: %s", err)
		}
		s.open[c.header] = sub
		return start(s, ctx, sub, c)
	})
}

// attempt runs a step, unless its subscription has ended.
func (s *session) attempt(sub *subscription, work step) {
	if sub.ended {
		return
	}
	ctx, cancel := context.WithTimeout(s.link.ctx, s.timing.patience)
	defer cancel()
	err := work(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		err = model.Invalidf("The command took over %s: ask for fewer entities, keys or values", s.timing.patience)
	}
	if err != nil {
		s.fail(sub, err)
	}
}

func (s *session) fail(sub *subscription, err error) {
	s.unsubscribe(sub)
	if s.link.ctx.Err() == nil {
		explained := explain(err)
		s.send(sub.failure(explained.code, explained.message))
	}
}

func (s *session) unsubscribe(sub *subscription) {
	if s.open[sub.header] != sub {
		return
	}
	delete(s.open, sub.header)
	sub.ended = true
	sub.leave()
	s.stopFeeds(sub)
	if sub.stopAlarms != nil {
		sub.stopAlarms()
	}
}

func (s *session) unsubscribeAll() {
	for _, sub := range s.open {
		s.unsubscribe(sub)
	}
}
