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
var statusGroups = []map[string]string{
	{"ACTIVE": "NOT cleared", "CLEARED": "cleared"},
	{"ACK": "acknowledged", "UNACK": "NOT acknowledged"},
	{
		"ACTIVE_UNACK": "NOT cleared AND NOT acknowledged", "ACTIVE_ACK": "NOT cleared AND acknowledged",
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
	// The expression keeps the database from reading all of the tenant's alarms to find those of a few entities.
	query = query.Where("tenant_id || '' = ?", caller.TenantID)
	if !f.Propagated {
		return query.Where("originator_id IN ?", f.Entities), nil
	}
	// The statuses are repeated so that active alarms are found without reading the entities' past.
	originated := f.byStatus(s.db.Read(ctx).Table("alarm").Select("id").Where("originator_id IN ?", f.Entities))
	return query.Where("id IN (? UNION ALL SELECT alarm_id FROM alarm_propagation WHERE entity_id IN ?)", originated, f.Entities), nil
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
