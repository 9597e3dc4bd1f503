package readings

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// grant is the readings that a subject stands for: all of its own, or what a view shows of its target's.
type grant struct {
	entity uuid.UUID
	// keys is nil for all.
	keys map[string]bool
	// historyOnly is for a view with an empty list of keys, which in ThingsBoard has all history and no latest value.
	historyOnly bool
	// The window is start <= ts < end.
	start, end int64
	// version is the view's.
	version int64
}

// nothing is the grant of a view that is deleted or has lost its target.
var nothing = grant{keys: map[string]bool{}, version: math.MaxInt64}

func (s *Service) grantOf(ctx context.Context, subject auth.Subject) (grant, error) {
	if subject.Type != auth.TypeEntityView {
		return grant{entity: subject.ID, start: math.MinInt64, end: math.MaxInt64}, nil
	}
	view, err := s.sources.Entities.Views.Get(ctx, auth.Internal(subject.TenantID), subject.ID)
	if err != nil {
		return nothing, err
	}
	targets, err := s.sources.Entities.Subjects(ctx, []model.EntityID{{EntityType: view.TargetType, ID: view.TargetID}})
	if err != nil || targets[view.TargetID].TenantID != view.TenantID {
		return nothing, err
	}
	return grantOfView(view), nil
}

func grantOfView(view entity.View) grant {
	listed := view.Keys.Timeseries
	g := grant{
		entity: view.TargetID, historyOnly: listed != nil && len(listed) == 0, version: view.Version,
		start: cmp.Or(view.StartTimeMs, math.MinInt64), end: cmp.Or(view.EndTimeMs, math.MaxInt64),
	}
	if len(listed) > 0 {
		g.keys = make(map[string]bool, len(listed))
		for _, key := range listed {
			g.keys[key] = true
		}
	}
	return g
}

func (g grant) hides(key string) bool { return g.keys != nil && !g.keys[key] }

func (g grant) covers(ts int64) bool { return g.start <= ts && ts < g.end }

// shown gives those of the keys that the grant has.
func (g grant) shown(keys []string) []string { return slices.DeleteFunc(slices.Clone(keys), g.hides) }

// latestKeys narrows a request for latest values, in which no keys means all.
func (g grant) latestKeys(asked []string) (keys []string, some bool) {
	switch {
	case g.keys == nil:
		return asked, !g.historyOnly
	case len(asked) == 0:
		keys = slices.Collect(maps.Keys(g.keys))
	default:
		keys = g.shown(asked)
	}
	return keys, len(keys) > 0
}
