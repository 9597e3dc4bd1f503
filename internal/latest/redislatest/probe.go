package redislatest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// maxTags is enough to hit each of a cluster's 16,384 slots.
const maxTags = 1 << 17

// Check proves that each master takes a write, and gives the version.
func (s *Store) Check(ctx context.Context) (description string, err error) {
	err = s.server.exchange(ctx, func(ctx context.Context) error {
		masters, err := s.server.mastersByTag(ctx)
		if err != nil {
			return err
		}
		for tag, master := range masters {
			commands := master.Pipeline()
			commands.Set(ctx, checkPrefix+tag, "", time.Second)
			commands.Unlink(ctx, checkPrefix+tag)
			info := commands.InfoMap(ctx, "server")
			if _, err := commands.Exec(ctx); err != nil {
				return err
			}
			description = "Redis " + info.Item("Server", "redis_version")
		}
		if len(masters) > 1 {
			description += fmt.Sprintf(", a cluster of %d masters", len(masters))
		}
		return nil
	})
	return description, err
}

// mastersByTag finds for each master a hash tag that puts a key on it.
func (s *server) mastersByTag(ctx context.Context) (map[string]*redis.Client, error) {
	masters, err := s.masters(ctx)
	if err != nil {
		return nil, err
	}
	byTag := map[string]*redis.Client{}
	for i := 0; len(masters) > 0 && i < maxTags; i++ {
		tag, owner := "{"+strconv.Itoa(i)+"}", masters[0]
		if cluster, ok := s.client.(*redis.ClusterClient); ok {
			if owner, err = cluster.MasterForKey(ctx, tag); err != nil {
				return nil, err
			}
		}
		if at := slices.Index(masters, owner); at >= 0 {
			byTag[tag], masters = owner, slices.Delete(masters, at, at+1)
		}
	}
	if len(byTag) == 0 {
		return nil, errors.New("the cluster has no slots yet: create it with redis-cli --cluster create")
	}
	return byTag, nil
}

// witness notices that Redis has lost data. It leaves a new stamp on each
// master at each look, which shows a flush or a return to older data. A restart
// or a failover can lose only writes after the last stamp: the run id shows those.
type witness struct {
	stamp  string
	runIDs map[string]string // by hash tag
}

// intact tells whether Redis has kept all that it took since the last look.
func (w *witness) intact(ctx context.Context, s *server) (intact bool, err error) {
	last := *w
	*w = witness{stamp: time.Now().UTC().Format(time.RFC3339Nano), runIDs: map[string]string{}}
	err = s.exchange(ctx, func(ctx context.Context) error {
		masters, err := s.mastersByTag(ctx)
		if err != nil {
			return err
		}
		intact = true
		for tag, master := range masters {
			commands := master.Pipeline()
			info := commands.InfoMap(ctx, "server")
			previous := commands.GetSet(ctx, stampPrefix+tag, w.stamp)
			if _, err := commands.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
				return err
			}
			w.runIDs[tag] = info.Item("Server", "run_id")
			intact = intact && previous.Val() == last.stamp
		}
		return nil
	})
	return err == nil && intact && maps.Equal(w.runIDs, last.runIDs), err
}
