package telemetry

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

// An update with more values than detailedValues, as from an import, has only the last of each key.
const detailedValues = 1000

// publisher queues changes in the store's order, and publishes them once the store's lock is free.
type publisher struct {
	hub *live.Hub

	// flushing comes before mu.
	flushing sync.Mutex
	mu       sync.Mutex
	queue    []live.Update
	waiting  atomic.Bool
}

func topicOf(entity uuid.UUID) live.Topic { return live.Topic{Kind: live.Telemetry, ID: entity} }

// Watches implements latest.Observer.
func (p *publisher) Watches(entity uuid.UUID) bool { return p.hub.Watched(topicOf(entity)) }

// Changed implements latest.Observer.
func (p *publisher) Changed(entity uuid.UUID, changes []latest.Entry) {
	update := live.Update{Topic: topicOf(entity)}
	for _, change := range changes {
		if change.Value.Kind() == model.KindNone {
			update.Deleted = append(update.Deleted, change.Key)
		} else {
			update.Values = append(update.Values, DatumOf(change.Key, change.Newest))
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = append(p.queue, update)
	p.waiting.Store(true)
}

func (p *publisher) flush() {
	if !p.waiting.Load() {
		return
	}
	p.flushing.Lock()
	defer p.flushing.Unlock()
	p.mu.Lock()
	queue := p.queue
	p.queue = nil
	p.waiting.Store(false)
	p.mu.Unlock()
	for _, update := range queue {
		if len(update.Values) > detailedValues {
			update.Values = lastOfEachKey(update.Values)
		}
		p.hub.Publish(update)
	}
}

func lastOfEachKey(values []model.Datum) (last []model.Datum) {
	seen := map[string]bool{}
	for _, value := range slices.Backward(values) {
		if !seen[value.Key] {
			seen[value.Key], last = true, append(last, value)
		}
	}
	slices.Reverse(last)
	return last
}

// DatumOf gives a latest value as users see it.
func DatumOf(key string, newest model.Newest) model.Datum {
	return model.Datum{Key: key, Ts: Milliseconds(newest.Time), Value: newest.Value}
}
