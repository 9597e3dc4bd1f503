package runtime

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// refreshEvery is how soon a switch changed with SQL, or one whose time is up, takes hold.
const refreshEvery = 500 * time.Millisecond

// Actor is who changes a switch, for the audit log.
type Actor struct {
	TenantID, UserID uuid.UUID
	Name             string
}

// Control keeps the switches: in memory for reading, in SQL for good.
type Control struct {
	db       db.DB
	versions []Version
	current  atomic.Pointer[Switches]
	problem  atomic.Pointer[error]
	// changing keeps a refresh from publishing what it read before a change.
	changing sync.Mutex
}

// Open records nodes as the workflow's newest version and loads the switches.
func Open(ctx context.Context, database db.DB, nodes []string) (*Control, error) {
	c := &Control{db: database}
	err := database.Write(ctx, func(tx *db.Tx) (err error) {
		c.versions, err = define(tx, nodes)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("define the workflow: %w", err)
	}
	stored, _, err := c.load(database.Read(ctx))
	if err != nil {
		return nil, fmt.Errorf("load the switches: %w", err)
	}
	stored.outdated = make(chan struct{})
	c.current.Store(stored)
	return c, c.refresh(ctx)
}

// Versions lists every version that has run here; number n is at index n-1.
func (c *Control) Versions() []Version { return c.versions }

// Version is the one that runs now.
func (c *Control) Version() Version { return c.versions[len(c.versions)-1] }

// Switches gives their present state.
func (c *Control) Switches() *Switches { return c.current.Load() }

// Problem says why the switches in SQL are not being followed, or is nil.
func (c *Control) Problem() error {
	if problem := c.problem.Load(); problem != nil {
		return *problem
	}
	return nil
}

// Notifier tells other programs, and hears from them, that the switches in SQL have changed. It may lose a notice.
type Notifier interface {
	Notify(ctx context.Context) error
	Listen(ctx context.Context, changed func())
}

// Run follows changes made with SQL and ends timed pauses, until ctx ends. The notifier may be nil.
func (c *Control) Run(ctx context.Context, notifier Notifier) {
	notified := make(chan struct{}, 1)
	if notifier != nil {
		var notifying sync.WaitGroup
		defer notifying.Wait()
		notifying.Go(func() { c.announce(ctx, notifier) })
		notifying.Go(func() {
			notifier.Listen(ctx, func() {
				select {
				case notified <- struct{}{}:
				default:
				}
			})
		})
	}
	ticker := time.NewTicker(refreshEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-notified:
		}
		err := c.refresh(ctx)
		if err != nil && c.Problem() == nil && ctx.Err() == nil {
			slog.Error("the switches stay as they were", "error", err)
		}
		c.problem.Store(&err)
	}
}

func (c *Control) announce(ctx context.Context, notifier Notifier) {
	for switches := c.Switches(); ; {
		select {
		case <-ctx.Done():
			return
		case <-switches.Outdated():
		}
		switches = c.Switches()
		_ = notifier.Notify(ctx) // listeners also look on a timer
	}
}

func (c *Control) refresh(ctx context.Context) error {
	c.changing.Lock()
	defer c.changing.Unlock()
	stored, stalePauses, err := c.load(c.db.Read(ctx))
	if err != nil {
		return err
	}
	now := time.Now()
	due := stored.due(now)
	entry := audit.Entry{UserName: "SQL", Action: "UPDATED", Data: map[string]any{"status": stored.Status(), "switches": stored.Values(c.Version())}}
	switch {
	case len(due) > 0:
		entry = audit.Entry{UserName: "timer", Action: "UPDATED", Data: map[string]any{"switchedBack": due}}
	case !stalePauses && stored.equal(c.Switches()):
		return nil
	}
	return c.write(ctx, entry, func(s *Switches) {
		for _, node := range s.due(now) {
			s.switchBack(node)
		}
	})
}

func (c *Control) load(tx *gorm.DB) (switches *Switches, stalePauses bool, err error) {
	var row stateRow
	if err := stateTable(tx).Take(&row).Error; err != nil {
		return nil, false, fmt.Errorf("read wf_runtime_state: %w", err)
	}
	return row.parse(c.versions)
}

func (c *Control) publish(switches *Switches) {
	switches.outdated = make(chan struct{})
	close(c.current.Swap(switches).outdated)
}

func (c *Control) write(ctx context.Context, entry audit.Entry, edit func(*Switches)) error {
	entry.EntityType, entry.EntityName = "WORKFLOW", WorkflowCode
	return c.db.Write(ctx, func(tx *db.Tx) error {
		next, _, err := c.load(tx.DB)
		if err != nil {
			// A row that was spoilt by hand must not keep an operator from switching.
			held := c.Switches()
			next = &Switches{Stopped: held.Stopped, Off: maps.Clone(held.Off), trials: maps.Clone(held.trials)}
		}
		edit(next)
		if err := next.save(tx.DB, c.Version()); err != nil {
			return err
		}
		tx.AfterCommit(func() {
			c.publish(next)
			slog.Info("switches changed", "by", entry.UserName, "status", next.Status(), "off", slices.Sorted(maps.Keys(next.Off)))
		})
		return audit.Record(tx, entry)
	})
}

func (c *Control) change(ctx context.Context, by Actor, on bool, data map[string]any, edit func(*Switches)) error {
	entry := audit.Entry{TenantID: by.TenantID, UserID: by.UserID, UserName: by.Name, Action: "SUSPENDED", Data: data}
	if on {
		entry.Action = "ACTIVATED"
	}
	c.changing.Lock()
	defer c.changing.Unlock()
	return c.write(ctx, entry, edit)
}

// SetRunning starts or stops the workflow.
func (c *Control) SetRunning(ctx context.Context, by Actor, running bool, reason string) error {
	return c.change(ctx, by, running, map[string]any{"running": running, "reason": reason}, func(s *Switches) { s.Stopped = !running })
}

// Disable switches a node off.
func (c *Control) Disable(ctx context.Context, by Actor, node string, pause Pause) error {
	if err := c.checkSwitch(node); err != nil {
		return err
	}
	pause.By, pause.Since = by.Name, time.Now().UnixMilli()
	return c.change(ctx, by, false, map[string]any{"node": node, "pause": pause}, func(s *Switches) {
		s.Off[node] = pause
		delete(s.trials, node)
	})
}

// Enable switches a node on. With until, in Unix milliseconds, it then goes back off as it was.
func (c *Control) Enable(ctx context.Context, by Actor, node, reason string, until int64) error {
	if err := c.checkSwitch(node); err != nil {
		return err
	}
	return c.change(ctx, by, true, map[string]any{"node": node, "reason": reason, "until": until}, func(s *Switches) {
		pause, wasOff := s.Off[node]
		delete(s.Off, node)
		delete(s.trials, node)
		if wasOff && until != 0 {
			s.trials[node] = trial{Pause: pause, OnUntil: until}
		}
	})
}

func (c *Control) checkSwitch(node string) error {
	switch version := c.Version(); version.Position(node) {
	case -1:
		return model.NotFoundf("there is no node %.64q; the nodes are %s", node, strings.Join(version.Nodes, ", "))
	case 0:
		return model.Invalidf("%s has no switch; to pause the run, POST /workflow/runtime/stop/%s", node, WorkflowCode)
	default:
		return nil
	}
}
