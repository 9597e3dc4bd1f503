package ws

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/attribute"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

const anyScope = "ANY_SCOPE"

// target gives the entity and the keys that a command names, if the caller may read them.
func (s *session) target(ctx context.Context, c command) (auth.Subject, []string, error) {
	id, err := uuid.Parse(c.EntityID)
	if err != nil {
		return auth.Subject{}, nil, model.Invalidf("entityId %.40q is not a UUID", c.EntityID)
	}
	if !db.Storable(c.Keys) {
		return auth.Subject{}, nil, model.Invalidf("keys must not hold NUL")
	}
	subject, err := s.Entities.Subject(ctx, s.caller, auth.Read, model.EntityID{EntityType: strings.ToUpper(c.EntityType), ID: id})
	return subject, distinct(strings.FieldsFunc(c.Keys, func(r rune) bool { return r == ',' })), err
}

// targetFeed makes the one feed of a subscription that names an entity.
func (s *session) targetFeed(ctx context.Context, sub *subscription, c command, from source) (*feed, error) {
	f := &feed{source: from, sub: sub, show: func(news []model.Datum) any { return sub.values(news) }}
	var err error
	f.subject, f.keys, err = s.target(ctx, c)
	sub.shown = []model.EntityID{f.subject.EntityID()}
	return f, err
}

func (s *session) startTimeseries(ctx context.Context, sub *subscription, c command) error {
	f, err := s.targetFeed(ctx, sub, c, source{kind: live.Telemetry})
	if err != nil {
		return err
	}
	if c.TimeWindow > 0 && len(f.keys) > 0 {
		points, since, err := s.followWindow(ctx, f, c.window())
		if err == nil {
			s.send(f.show(points))
			s.sendChange(f, since)
		}
		return err
	}
	if err := s.followLatest(ctx, f); err != nil {
		return err
	}
	first := slices.Collect(maps.Values(f.known))
	for _, key := range f.keys {
		if _, has := f.known[key]; !has {
			first = append(first, model.Datum{Key: key, Ts: int64(now())})
		}
	}
	s.send(f.show(first))
	return nil
}

func (s *session) startAttributes(ctx context.Context, sub *subscription, c command) error {
	scope := model.Scope(strings.ToUpper(c.Scope))
	if scope == "" || scope == anyScope {
		scope = ""
	} else if err := attribute.CheckScope(scope); err != nil {
		return err
	}
	f, err := s.targetFeed(ctx, sub, c, source{kind: live.Attributes, scope: scope})
	if err != nil {
		return err
	}
	if err := s.followLatest(ctx, f); err != nil {
		return err
	}
	s.send(f.show(slices.Collect(maps.Values(f.known))))
	return nil
}

func (s *session) sendHistory(ctx context.Context, c command) error {
	subject, keys, err := s.target(ctx, c)
	if err != nil {
		return err
	}
	if len(keys) == 0 {
		return model.Invalidf("keys is required for %s", typeHistory)
	}
	points, err := s.history(ctx, subject, keys, c.span)
	if err == nil {
		s.send(c.values(points))
	}
	return err
}
