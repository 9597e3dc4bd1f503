package alarm

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const (
	maxEntities = 10_000
	maxTypes    = 1000
)

// Filter selects alarms. A zero field selects all.
type Filter struct {
	// Entities are originators. Nil means all, and empty none.
	Entities []uuid.UUID
	// Propagated adds the alarms that have been propagated to Entities.
	Propagated bool
	// Statuses takes search statuses and exact ones. Alternatives, such as ACK and
	// UNACK, widen the choice; ACTIVE with UNACK narrows it, as in ThingsBoard.
	Statuses, Types []string
	Severities      []model.Severity
	Assignee        uuid.UUID
	// From and To bound the creation time, both inclusive.
	From, To int64
}

// statusGroups give each status's condition. An alarm must meet one status of each group that the filter draws on.
// "cleared = FALSE" is spelt as in the index of active alarms.
var statusGroups = []map[string]string{
	{"ACTIVE": "cleared = FALSE", "CLEARED": "cleared"},
	{"ACK": "acknowledged", "UNACK": "NOT acknowledged"},
	{
		"ACTIVE_UNACK": "cleared = FALSE AND NOT acknowledged", "ACTIVE_ACK": "cleared = FALSE AND acknowledged",
		"CLEARED_UNACK": "cleared AND NOT acknowledged", "CLEARED_ACK": "cleared AND acknowledged",
	},
}

const anyStatus = "ANY"

func (f *Filter) check() error {
	for _, status := range f.Statuses {
		if status != anyStatus && !slices.ContainsFunc(statusGroups, func(group map[string]string) bool { return group[status] != "" }) {
			return model.Invalidf("%.40q is not an alarm status, such as ACTIVE, CLEARED or ACTIVE_UNACK", status)
		}
	}
	for _, severity := range f.Severities {
		if err := checkSeverity(severity); err != nil {
			return err
		}
	}
	switch {
	case len(f.Entities) > maxEntities:
		return model.Invalidf("the alarms of at most %d entities can be read at once: narrow the entity filter", maxEntities)
	case len(f.Types) > maxTypes:
		return model.Invalidf("typeList has more than %d entries", maxTypes)
	case slices.ContainsFunc(f.Types, func(name string) bool { return !db.Storable(name) }):
		return model.Invalidf("typeList holds NUL or is not valid UTF-8")
	}
	return nil
}

// selected is a query for the alarms that pass the filter and that the caller may see.
func (s *Service) selected(ctx context.Context, caller auth.Caller, f Filter) (*gorm.DB, error) {
	own := auth.Subject{Type: auth.TypeAlarm, TenantID: caller.TenantID, CustomerID: caller.CustomerID}
	if err := cmp.Or(caller.Check(auth.Read, own), f.check()); err != nil {
		return nil, err
	}
	query := f.narrow(s.db.Read(ctx).Model(&model.Alarm{}))
	if caller.CustomerID != uuid.Nil {
		query = query.Where("customer_id = ?", caller.CustomerID)
	}
	if f.Entities == nil {
		return query.Where("tenant_id = ?", caller.TenantID), nil
	}
	return f.ofEntities(query, caller.TenantID), nil
}

// ofEntities starts from the alarms of a few entities, but for many goes through the tenant's index.
func (f *Filter) ofEntities(query *gorm.DB, tenant uuid.UUID) *gorm.DB {
	const few = 1000
	ids := sqlList(f.Entities)
	originated, propagated := "originator_id IN "+ids, "SELECT alarm_id FROM alarm_propagation WHERE entity_id IN "+ids
	if len(f.Entities) > few {
		if f.Propagated {
			originated = "(" + originated + " OR id IN (" + propagated + "))"
		}
		return query.Where("tenant_id = ?", tenant).Where(originated)
	}
	if f.Propagated {
		originated = "id IN (SELECT id FROM alarm WHERE " + originated + " UNION ALL " + propagated + ")"
	}
	// No index serves this expression, which keeps SQLite from preferring the tenant's.
	return query.Where("tenant_id || '' = ?", tenant).Where(originated)
}

// sqlList spells ids out, which spares binding thousands of parameters. A UUID needs no escaping.
func sqlList(ids []uuid.UUID) string {
	return "('" + strings.Join(uuid.UUIDs(ids).Strings(), "','") + "')"
}

func (f *Filter) narrow(query *gorm.DB) *gorm.DB {
	if len(f.Types) > 0 {
		query = query.Where("type IN ?", f.Types)
	}
	if len(f.Severities) > 0 {
		query = query.Where("severity IN ?", slices.Compact(slices.Sorted(slices.Values(f.Severities))))
	}
	if f.Assignee != uuid.Nil {
		query = assignedTo(query, f.Assignee)
	}
	if f.From != 0 {
		query = query.Where("created_time >= ?", f.From)
	}
	if f.To != 0 {
		query = query.Where("created_time <= ?", f.To)
	}
	return f.byStatus(query)
}

// assignedTo repeats the condition of the index on assignees.
func assignedTo(query *gorm.DB, user uuid.UUID) *gorm.DB {
	return query.Where("assignee_id = ? AND assign_ts > 0", user)
}

func (f *Filter) byStatus(query *gorm.DB) *gorm.DB {
	if slices.Contains(f.Statuses, anyStatus) {
		return query
	}
	statuses := slices.Compact(slices.Sorted(slices.Values(f.Statuses)))
	for _, group := range statusGroups {
		var alternatives []string
		for _, status := range statuses {
			if condition, member := group[status]; member {
				alternatives = append(alternatives, condition)
			}
		}
		if len(alternatives) > 0 {
			query = query.Where("(" + strings.Join(alternatives, " OR ") + ")")
		}
	}
	return query
}
