package alarm

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const statusSQL = "CASE WHEN cleared THEN 'CLEARED' ELSE 'ACTIVE' END || CASE WHEN acknowledged THEN '_ACK' ELSE '_UNACK' END"

var listing = db.Listing{
	Sort: map[string]string{
		"createdTime": "created_time", "startTs": "start_ts", "endTs": "end_ts", "ackTs": "ack_ts", "clearTs": "clear_ts", "assignTs": "assign_ts",
		"type": "type", "severity": "severity", "status": statusSQL,
	},
	Search: []string{"type", "severity", statusSQL},
}

// List reads a page of the alarms that the caller may see, by default oldest first.
func (s *Service) List(ctx context.Context, caller auth.Caller, filter Filter, link db.PageLink) (db.Page[Info], error) {
	if link.SortProperty == "" {
		link.SortProperty, link.SortOrder = "createdTime", "" // the order of the ids, for which there is an index
	}
	page, err := s.page(ctx, caller, filter, link)
	if err != nil {
		return db.Page[Info]{}, err
	}
	infos, err := s.describeAll(ctx, page.Data)
	return db.Page[Info]{Data: infos, TotalPages: page.TotalPages, TotalElements: page.TotalElements, HasNext: page.HasNext}, err
}

// Count tells how many alarms List would give.
func (s *Service) Count(ctx context.Context, caller auth.Caller, filter Filter, textSearch string) (int64, error) {
	pastTheEnd, err := s.page(ctx, caller, filter, db.PageLink{PageSize: 1, Page: math.MaxInt, TextSearch: textSearch})
	return pastTheEnd.TotalElements, err
}

func (s *Service) page(ctx context.Context, caller auth.Caller, filter Filter, link db.PageLink) (db.Page[model.Alarm], error) {
	query, err := s.selected(ctx, caller, filter)
	if err != nil {
		return db.Page[model.Alarm]{}, err
	}
	return db.Paginate[model.Alarm](query, link, listing)
}

// HighestSeverity is empty if the caller sees no alarm that passes the filter.
func (s *Service) HighestSeverity(ctx context.Context, caller auth.Caller, filter Filter) (model.Severity, error) {
	query, err := s.selected(ctx, caller, filter)
	if err != nil {
		return "", err
	}
	var present []model.Severity
	if err := query.Distinct().Pluck("severity", &present).Error; err != nil {
		return "", fmt.Errorf("read the severities of alarms: %w", err)
	}
	for _, severity := range model.Severities {
		if slices.Contains(present, severity) {
			return severity, nil
		}
	}
	return "", nil
}

// Subtype is an alarm type as ThingsBoard lists it.
type Subtype struct {
	TenantID   *model.EntityID `json:"tenantId"`
	EntityType string          `json:"entityType"`
	Type       string          `json:"type"`
}

// Types reads a page of the types of the alarms that the caller may see, sorted by name.
func (s *Service) Types(ctx context.Context, caller auth.Caller, link db.PageLink) (db.Page[Subtype], error) {
	query, err := s.selected(ctx, caller, Filter{})
	if err != nil {
		return db.Page[Subtype]{}, err
	}
	type name struct{ ID string }
	link.SortProperty = "type"
	names, err := db.Paginate[name](s.db.Read(ctx).Table("(?) AS types", query.Select("DISTINCT type AS id")), link,
		db.Listing{Sort: map[string]string{"type": "id"}, Search: []string{"id"}})
	return db.MapPage(names, func(n name) Subtype {
		return Subtype{TenantID: model.IDOf(auth.TypeTenant, caller.TenantID), EntityType: auth.TypeAlarm, Type: n.ID}
	}), err
}
