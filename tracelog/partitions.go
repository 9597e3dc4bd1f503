package tracelog

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/db"
)

const (
	// A partition is closed when it has this share of its class's size or age limit.
	partitionsPerLimit = 32
	// Closing a partition reads it while others wait, so it must not be large.
	minPartitionBytes, maxPartitionBytes = 1 << 20, 128 << 20
	overfullFactor                       = 4
	// lockWait bounds how long readers and lanes queue behind a change that itself waits for a slow reader.
	lockWait = 200 * time.Millisecond
	// Readers lock from the top down. In any other order we could deadlock with one.
	lockTraces   = "LOCK TABLE ONLY wf_trace"
	maxDropped   = 4
	slowReadRate = 10 << 20 // bytes a second
)

// partitioned is the layout on PostgreSQL. The partitions of a class always
// cover every trace id, so no insert waits for one, whatever its time. Their
// bounds follow the traffic: the newest is open-ended, and is closed after its
// last row once it is large or old. One whose runs have all gone is dropped.
type partitioned struct {
	db db.DB
	// newestRun is a run that a partition is known to have, so that it is not searched again while that run lives.
	newestRun map[string]int64
}

// partition has the ids from Low up to High.
type partition struct {
	Name, Low, High string
	Bytes           int64
	Analysed        bool
	ends            `gorm:"-"`
}

// ends are the times of a partition's first and last rows, and the last one's run. They are zero if it is empty.
type ends struct{ First, Last, LastRun int64 }

func (*partitioned) weights() weights { return weights{run: 240, trace: 185, step: math.MaxInt64} }

func (*partitioned) lastRunQuery() string {
	return "SELECT GREATEST((SELECT MAX(id) FROM wf_run), last_value) FROM wf_run_deleted"
}

func (*partitioned) expire(tx *db.Tx, doomed doomedRuns) error {
	return tx.Exec("SELECT setval('wf_run_deleted', GREATEST(last_value, ?)) FROM wf_run_deleted", slices.Max(doomed.IDs)).Error
}

func (p *partitioned) tidy(ctx context.Context, c *class) error {
	var parts []partition
	err := p.db.Read(ctx).Raw(`
		SELECT relname AS name, bound[2] AS low, bound[4] AS high, pg_total_relation_size(oid) AS bytes, reltuples > 0 AS analysed
		FROM pg_inherits JOIN pg_class ON oid = inhrelid, string_to_array(pg_get_expr(relpartbound, oid), '''') bound
		WHERE inhparent = CAST(? AS TEXT)::regclass ORDER BY bound[2] COLLATE "C"`, c.table).Scan(&parts).Error
	if err != nil {
		return fmt.Errorf("list the partitions of %s: %w", c.table, err)
	}
	oldestRun, err := c.oldestRun(p.db.Read(ctx))
	if err != nil {
		return err
	}
	var expired []partition
	for _, part := range parts {
		live, err := p.inspect(ctx, &part, oldestRun)
		if err != nil {
			return fmt.Errorf("inspect %s: %w", part.Name, err)
		}
		if !live {
			expired = append(expired, part)
			continue
		}
		if err := errors.Join(p.drop(ctx, c, expired), p.tend(ctx, c, part)); err != nil {
			return err
		}
		expired = nil
	}
	return p.drop(ctx, c, expired)
}

// inspect finds a partition's first and last rows, and tells whether it is known to have a trace that has not expired.
func (p *partitioned) inspect(ctx context.Context, part *partition, oldestRun int64) (live bool, err error) {
	err = p.db.Read(ctx).Raw(fmt.Sprintf("SELECT (SELECT %s FROM %s) AS first, %s AS last, run_id AS last_run FROM %[2]s ORDER BY trace_id DESC LIMIT 1",
		timeOf("MIN(trace_id)"), part.Name, timeOf("trace_id"))).Scan(&part.ends).Error
	return max(part.LastRun, p.newestRun[part.Name]) >= oldestRun, err
}

// tend closes a partition that is full, and gives the planner statistics for one that has none.
func (p *partitioned) tend(ctx context.Context, c *class, part partition) error {
	findEnd := part.endQuery(c)
	if findEnd == "" && (part.Analysed || part.Bytes < minPartitionBytes) {
		return nil
	}
	return p.alter(ctx, []partition{part}, func(tx *gorm.DB) error {
		// Autovacuum is off here: its lock would keep the partition from being closed or dropped.
		if err := tx.Exec("SET LOCAL default_statistics_target = 5; ANALYZE " + part.Name + " (trace_id)").Error; err != nil || findEnd == "" {
			return err
		}
		var end int64
		if err := tx.Raw(findEnd).Scan(&end).Error; err != nil || idFloor(end) >= part.High {
			return err
		}
		return split(tx, c, part, idFloor(end))
	})
}

// endQuery gives the query for the time at which the partition should end, or nothing if it may stay as it is.
func (part partition) endQuery(c *class) string {
	full := min(max(c.Bytes/partitionsPerLimit, minPartitionBytes), maxPartitionBytes)
	old := time.Duration(part.Last-part.First) > c.Age/partitionsPerLimit && part.High == afterAllIDs
	if (old || part.Bytes > full) && idFloor(part.Last+1) < part.High {
		return "SELECT " + timeOf("MAX(trace_id)") + " + 1 FROM " + part.Name
	}
	// The clock was ahead when it was closed, and it has filled on since. The rows from the future must move out.
	if soon := time.Now().Add(time.Minute).UnixNano(); part.Bytes > overfullFactor*full && part.Low < idFloor(soon) && soon < part.Last {
		return fmt.Sprintf("SELECT %s FROM %s WHERE trace_id > '%s'", timeOf("MIN(trace_id)"), part.Name, idFloor(soon))
	}
	return ""
}

// timeOf gives SQL for the time in a trace id.
func timeOf(id string) string { return "('x' || left(" + id + ", 16))::bit(64)::bigint" }

// split gives a partition's ids from end on to a new one.
func split(tx *gorm.DB, c *class, part partition, end string) error {
	return tx.Exec(strings.Join([]string{
		lockTraces,
		fmt.Sprintf("ALTER TABLE %s DETACH PARTITION %s", c.table, part.Name),
		createPartition(c, end, part.High),
		fmt.Sprintf("WITH moved AS (DELETE FROM %s WHERE trace_id >= '%s' RETURNING *) INSERT INTO %s SELECT * FROM moved", part.Name, end, c.table),
		fmt.Sprintf("ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM ('%s') TO ('%s')", c.table, part.Name, part.Low, end),
	}, "; ")).Error
}

// drop replaces neighbouring partitions by one that is empty. If a replay has
// put a live trace into one of them, it notes that for the next round instead.
func (p *partitioned) drop(ctx context.Context, c *class, parts []partition) error {
	if len(parts) == 0 || len(parts) == 1 && parts[0].LastRun == 0 {
		return nil
	}
	// A few at a time, so that the lanes do not wait for all to be read.
	parts = parts[:min(len(parts), maxDropped)]
	return p.alter(ctx, parts, func(tx *gorm.DB) error {
		oldestRun, err := c.oldestRun(tx)
		if err != nil {
			return err
		}
		var names []string
		for _, part := range parts {
			var newest int64
			if err := tx.Raw("SELECT COALESCE(MAX(run_id), 0) FROM " + part.Name).Scan(&newest).Error; err != nil || newest >= oldestRun {
				p.newestRun[part.Name] = newest
				return err
			}
			delete(p.newestRun, part.Name)
			names = append(names, part.Name)
		}
		return tx.Exec(lockTraces + "; DROP TABLE " + strings.Join(names, ", ") + "; " + createPartition(c, parts[0].Low, parts[len(parts)-1].High)).Error
	})
}

func createPartition(c *class, low, high string) string {
	return fmt.Sprintf("CREATE TABLE %s_%s PARTITION OF %[1]s FOR VALUES FROM ('%[2]s') TO ('%s') WITH (autovacuum_enabled = off)", c.table, low, high)
}

// alter runs in the writer, so no trace is added meanwhile. It allows time for the partitions to be read from a slow disk.
func (p *partitioned) alter(ctx context.Context, parts []partition, change func(*gorm.DB) error) error {
	patience := 10 * time.Second
	for _, part := range parts {
		patience += time.Duration(part.Bytes/slowReadRate) * time.Second
	}
	err := p.db.Write(ctx, func(tx *db.Tx) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if err := tx.Exec(fmt.Sprint("SET LOCAL lock_timeout = ", lockWait.Milliseconds())).Error; err != nil {
			return err
		}
		return change(tx.WithContext(ctx))
	})
	if err != nil {
		return fmt.Errorf("alter %s: %w", parts[0].Name, err)
	}
	return nil
}

// oldestRun gives the id below which every run of the class has been deleted.
func (c *class) oldestRun(handle *gorm.DB) (id int64, err error) {
	if err := handle.Table("wf_run").Where(c.condition).Select("COALESCE(MIN(id), ?)", int64(math.MaxInt64)).Scan(&id).Error; err != nil {
		return 0, fmt.Errorf("find the oldest run: %w", err)
	}
	return id, nil
}
