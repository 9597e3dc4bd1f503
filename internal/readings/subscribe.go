package readings

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/live"
)

// Subscribe has deliver called as live.Hub does, when latest values of subject move or are deleted.
// The caller has checked permission on subject. A subscription to a view follows changes to the view.
func (s *Service) Subscribe(ctx context.Context, subject auth.Subject, deliver func(live.Update)) (cancel func(), err error) {
	topic := live.Topic{Kind: live.Telemetry, ID: subject.ID}
	if subject.Type != auth.TypeEntityView {
		return s.sources.Live.Subscribe(topic, deliver), nil
	}
	v := &viewer{hub: s.sources.Live, topic: topic, deliver: deliver, unsubscribe: func() {}}
	v.shown.Store(&grant{})
	// Listed before the view is read, so that no change falls between.
	s.viewers.add(v)
	cancel = func() { s.viewers.remove(v) }
	g, err := s.grantOf(ctx, subject)
	if err != nil {
		cancel()
		return nil, err
	}
	s.viewers.follow(subject.ID, g)
	return cancel, nil
}

// viewers are the subscriptions to views, by view.
type viewers struct {
	mu     sync.Mutex
	byView map[uuid.UUID]map[*viewer]bool
}

func (vs *viewers) add(v *viewer) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if vs.byView == nil {
		vs.byView = map[uuid.UUID]map[*viewer]bool{}
	}
	if vs.byView[v.topic.ID] == nil {
		vs.byView[v.topic.ID] = map[*viewer]bool{}
	}
	vs.byView[v.topic.ID][v] = true
}

func (vs *viewers) remove(v *viewer) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	v.unsubscribe()
	if delete(vs.byView[v.topic.ID], v); len(vs.byView[v.topic.ID]) == 0 {
		delete(vs.byView, v.topic.ID)
	}
}

// follow gives the viewers of a view its grant, unless they have a later one.
func (vs *viewers) follow(view uuid.UUID, shown grant) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	for v := range vs.byView[view] {
		if shown.version <= v.shown.Load().version {
			continue
		}
		if before := v.shown.Swap(&shown); before.entity != shown.entity {
			v.unsubscribe()
			v.unsubscribe = v.hub.Subscribe(live.Topic{Kind: live.Telemetry, ID: shown.entity}, v.relay)
		}
	}
}

// viewer passes on, under the view's topic, what the view shows of its target's updates.
type viewer struct {
	hub     *live.Hub
	topic   live.Topic
	deliver func(live.Update)
	shown   atomic.Pointer[grant]
	// unsubscribe is guarded by the lock of viewers.
	unsubscribe func()
}

func (v *viewer) relay(update live.Update) {
	g := v.shown.Load()
	if g.historyOnly || g.entity != update.ID {
		return
	}
	cut := live.Update{Topic: v.topic, Deleted: g.shown(update.Deleted)}
	for _, datum := range update.Values {
		if !g.hides(datum.Key) && g.covers(datum.Ts) {
			cut.Values = append(cut.Values, datum)
		}
	}
	if len(cut.Values)+len(cut.Deleted) > 0 {
		v.deliver(cut)
	}
}
