package ws

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

// maxFeeds bounds the memory of one session.
const maxFeeds = 50_000

// source is the telemetry of an entity, or its attributes.
type source struct {
	subject auth.Subject
	kind    live.Kind
	// scope is empty for attributes of any scope.
	scope model.Scope
}

// feed follows one source for one subscription. It is opened before the first
// values are read, so that nothing falls between them and the changes; what it
// then hears twice, or out of order, admit sorts out.
type feed struct {
	source
	sub *subscription
	// keys are sorted. None means all.
	keys []string
	// history marks a feed whose first values are points of the past, not the latest ones.
	history bool
	// show makes the message for values that have changed.
	show func([]model.Datum) any
	// known is what the client has of each key.
	known   map[string]model.Datum
	cancel  func()
	stopped bool
}

func distinct(keys []string) []string { return slices.Compact(slices.Sorted(slices.Values(keys))) }

// follow starts to queue the feed's changes.
func (s *session) follow(ctx context.Context, f *feed) (err error) {
	if s.feeds == maxFeeds {
		return model.Invalidf("A session follows the telemetry or attributes of at most %d entities: lower pageSize", maxFeeds)
	}
	deliver := func(update live.Update) {
		if f.scope == "" || f.scope == update.Scope {
			s.queue.push(f, update)
		}
	}
	if f.kind == live.Attributes {
		f.cancel = s.Live.Subscribe(live.Topic{Kind: live.Attributes, ID: f.subject.ID}, deliver)
	} else if f.cancel, err = s.Readings.Subscribe(ctx, f.subject, deliver); err != nil {
		return err
	}
	f.known = map[string]model.Datum{}
	f.sub.feeds = append(f.sub.feeds, f)
	s.feeds++
	return nil
}

func (s *session) stopFeeds(sub *subscription) {
	for _, f := range sub.feeds {
		f.cancel()
		f.stopped = true
	}
	s.feeds -= len(sub.feeds)
	sub.feeds = nil
}

// followLatest follows feeds of one subscription, and leaves their present values in known.
func (s *session) followLatest(ctx context.Context, feeds ...*feed) error {
	for _, f := range feeds {
		if err := s.follow(ctx, f); err != nil {
			return err
		}
		present, err := s.present(ctx, f.source, f.keys...)
		if err != nil {
			return err
		}
		f.learn(present)
	}
	// What was heard during the reads may be older than they are, even within one
	// millisecond. It is made part of the first values, so as not to follow them.
	early := s.queue.takeOnly(func(f *feed) bool { return len(feeds) > 0 && f.sub == feeds[0].sub })
	var failed error
	for i := range early {
		if f, update := s.queue.release(&early[i]); !f.stopped && failed == nil {
			_, failed = s.admit(ctx, f, update)
		}
	}
	return failed
}

// present reads what the stores hold now. A key may come once for each scope.
func (s *session) present(ctx context.Context, from source, keys ...string) ([]model.Datum, error) {
	if from.kind == live.Telemetry {
		return s.Readings.Latest(ctx, from.subject, keys...)
	}
	var all []model.Datum
	for _, scope := range model.Scopes {
		if from.scope == "" || from.scope == scope {
			found, err := s.Attributes.Read(ctx, from.subject.ID, scope, keys...)
			if err != nil {
				return nil, err
			}
			all = append(all, found...)
		}
	}
	return all, nil
}

// learn keeps the newest of each key.
func (f *feed) learn(data []model.Datum) {
	for _, datum := range data {
		if known, ok := f.known[datum.Key]; !ok || datum.Ts > known.Ts {
			f.known[datum.Key] = datum
		}
	}
}

func (f *feed) wants(key string) bool {
	_, named := slices.BinarySearch(f.keys, key)
	return named || len(f.keys) == 0
}

// admit gives what is news to the client in an update. A deleted key is an empty text at time 0, as in ThingsBoard.
func (s *session) admit(ctx context.Context, f *feed, update live.Update) (news []model.Datum, _ error) {
	for _, key := range update.Deleted {
		if _, had := f.known[key]; !had || f.history {
			continue
		}
		delete(f.known, key)
		if f.kind == live.Attributes && f.scope == "" {
			// Another scope may still have the key.
			left, err := s.present(ctx, f.source, key)
			if err != nil {
				return nil, err
			}
			f.learn(left)
		}
		news = append(news, cmp.Or(f.known[key], model.Datum{Key: key, Value: model.String("")}))
	}
	for _, datum := range update.Values {
		known, had := f.known[datum.Key]
		if datum == known || !had && !f.wants(datum.Key) {
			continue
		}
		if had && datum.Ts < known.Ts {
			if withdrawn, err := s.withdrawn(ctx, f, known); err != nil {
				return nil, err
			} else if !withdrawn {
				continue
			}
		}
		f.known[datum.Key] = datum
		news = append(news, datum)
	}
	return news, nil
}

// withdrawn tells whether an older value has really taken the place of known,
// as happens when known was dated ahead by a fast clock, or was deleted.
func (s *session) withdrawn(ctx context.Context, f *feed, known model.Datum) (bool, error) {
	if f.history { // which can be ahead of the latest values
		return known.Ts > time.Now().UnixMilli(), nil
	}
	present, err := s.present(ctx, f.source, known.Key)
	return !slices.ContainsFunc(present, func(datum model.Datum) bool { return datum.Ts >= known.Ts }), err
}
