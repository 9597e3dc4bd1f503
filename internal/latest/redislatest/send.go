package redislatest

import (
	"context"
	"sync"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/model"
)

const (
	// commandFields bounds one command, so that Redis serves others during a wide entity.
	commandFields = 256
	// pipelineBytes bounds the values in one exchange.
	pipelineBytes = 256 << 10
)

// forward sends what the local copy now holds for the keys of the rows.
func (s *Store) forward(ctx context.Context, rows []latest.Row) error {
	entities := make([]uuid.UUID, len(rows))
	for i, row := range rows {
		entities[i] = row.Entity
	}
	return s.whileClaimed(ctx, entities, func() error { return s.sendRows(ctx, rows) })
}

// sendRows is forward for entities that are claimed.
func (s *Store) sendRows(ctx context.Context, rows []latest.Row) error {
	var uncompared []uuid.UUID
	err := s.server.send(ctx, func(out *sender) (err error) {
		uncompared, err = s.addRows(ctx, rows, out)
		return err
	})
	if err != nil {
		return err
	}
	return s.reconcile(ctx, uncompared)
}

// addRows leaves out the entities for which Redis may be ahead, and lists them.
func (s *Store) addRows(ctx context.Context, rows []latest.Row, out *sender) (uncompared []uuid.UUID, _ error) {
	var keys []string
	for _, row := range rows {
		ahead, compared := s.ledger.leadOf(row.Entity)
		if !compared {
			uncompared = append(uncompared, row.Entity)
			continue
		}
		keys = keys[:0]
		for i := range row.Values {
			keys = append(keys, row.Values[i].Key)
		}
		values, err := s.local.Read(ctx, row.Entity, keys...)
		if err != nil {
			return nil, err
		}
		if err := out.add(ctx, row.Entity, values, ahead); err != nil {
			return nil, err
		}
	}
	return uncompared, nil
}

// whileClaimed runs use while nobody else can send any of the entities to Redis.
func (s *Store) whileClaimed(ctx context.Context, entities []uuid.UUID, use func() error) error {
	release, err := s.ledger.claim(ctx, entities)
	if err != nil {
		return s.server.failed(err)
	}
	defer release()
	return use()
}

// sender turns values into pipelines of a bounded size.
type sender struct {
	server   *server
	commands redis.Pipeliner
	// text holds the values of the waiting commands.
	text []byte
}

var senders = sync.Pool{New: func() any { return new(sender) }}

// send has fill add values to a sender, and returns when Redis has taken them all.
func (s *server) send(ctx context.Context, fill func(*sender) error) error {
	out := senders.Get().(*sender)
	defer senders.Put(out)
	*out = sender{server: s, commands: s.client.Pipeline(), text: out.text[:0]}
	if err := fill(out); err != nil {
		return err
	}
	return out.flush(ctx)
}

func (s *sender) add(ctx context.Context, entity uuid.UUID, values map[string]model.Newest, ahead lead) error {
	var args []any
	for key, value := range values {
		if ahead.holdsBack(key, value) {
			continue
		}
		if args == nil {
			args = append(make([]any, 0, 2+2*min(len(values), commandFields)), "hset", keyOf(valuesPrefix, entity))
		}
		start := len(s.text)
		s.text = appendValue(s.text, value)
		if args = append(args, key, s.text[start:]); len(args) == cap(args) || len(s.text) >= pipelineBytes {
			if err := s.queue(ctx, args); err != nil {
				return err
			}
			args = nil
		}
	}
	if args == nil {
		return nil
	}
	return s.queue(ctx, args)
}

func (s *sender) queue(ctx context.Context, args []any) error {
	if s.commands.Do(ctx, args...); len(s.text) < pipelineBytes {
		return nil
	}
	return s.flush(ctx)
}

func (s *sender) flush(ctx context.Context) error {
	s.text = s.text[:0]
	return s.server.write(ctx, s.commands)
}
