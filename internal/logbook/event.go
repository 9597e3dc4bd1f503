package logbook

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// ThingsBoard's types of event. EventFilter names the members of their bodies.
const (
	Error                = "ERROR"
	Lifecycle            = "LC_EVENT"
	Stats                = "STATS"
	DebugRuleNode        = "DEBUG_RULE_NODE"
	DebugRuleChain       = "DEBUG_RULE_CHAIN"
	DebugCalculatedField = "DEBUG_CALCULATED_FIELD"
)

// maxTextBytes is where a text in an event's body is cut.
const maxTextBytes = 4096

var (
	eventTypes   = []string{Error, Lifecycle, Stats, DebugRuleNode, DebugRuleChain, DebugCalculatedField}
	eventColumns = []string{"id", "created_time", "tenant_id", "entity_type", "entity_id", "type", "body"}
	eventListing = db.Listing{Sort: map[string]string{"createdTime": "created_time", "ts": "created_time", "id": "id"}, Search: []string{"body"}}
)

// Event is something that has happened to an entity, kept for people to read.
type Event struct {
	ID          uuid.UUID
	CreatedTime int64
	TenantID    uuid.UUID
	EntityType  string
	EntityID    uuid.UUID
	Type        string
	Body        string // a JSON object
}

// TableName is for GORM.
func (Event) TableName() string { return "entity_event" }

func checkEventType(eventType string) error {
	if !slices.Contains(eventTypes, eventType) {
		return model.Invalidf("eventType %.40q is not one of %s", eventType, strings.Join(eventTypes, ", "))
	}
	return nil
}

// Record adds an event, which commits or rolls back with the rest of tx. Long texts in body are cut.
// Whoever reads the entity reads its events, so body must hold no secret.
func Record(tx *db.Tx, subject auth.Subject, eventType string, body map[string]any) error {
	if err := checkEventType(eventType); err != nil {
		return err
	}
	short := make(map[string]any, len(body))
	for name, value := range body {
		if text, ok := value.(string); ok && len(text) > maxTextBytes {
			value = strings.ToValidUTF8(text[:maxTextBytes], "") + "..."
		}
		short[name] = value
	}
	document, err := json.Marshal(short)
	if err == nil {
		id, now := model.NewID()
		err = tx.InsertRows(Event{}.TableName(), eventColumns, []any{
			id.String(), now, subject.TenantID.String(), subject.Type, subject.ID.String(), eventType, db.MakeStorable(string(document)),
		})
	}
	if err != nil {
		return fmt.Errorf("record %s of %s %s: %w", eventType, subject.Type, subject.ID, err)
	}
	return nil
}

// EventQuery picks events of one entity.
type EventQuery struct {
	Entity model.EntityID
	Period
	EventFilter
}

// Events reads a page of an entity's events.
func (s *Service) Events(ctx context.Context, caller auth.Caller, q EventQuery, link db.PageLink) (db.Page[Event], error) {
	picked, err := s.pick(ctx, caller, auth.Read, q)
	if err != nil {
		return db.Page[Event]{}, err
	}
	return db.Paginate[Event](picked(s.sources.DB.Read(ctx)), link, eventListing)
}

// ClearEvents deletes what Events would give.
func (s *Service) ClearEvents(ctx context.Context, caller auth.Caller, q EventQuery) error {
	picked, err := s.pick(ctx, caller, auth.Write, q)
	if err != nil {
		return err
	}
	return s.sources.DB.Write(ctx, func(tx *db.Tx) error { return picked(tx.DB).Delete(&Event{}).Error })
}

// pick gives the conditions of q, if the caller may do op to its entity.
func (s *Service) pick(ctx context.Context, caller auth.Caller, op auth.Operation, q EventQuery) (func(*gorm.DB) *gorm.DB, error) {
	subject, err := s.sources.Entities.Subject(ctx, caller, op, q.Entity)
	if err != nil {
		return nil, err
	}
	types := eventTypes
	if q.EventType != "" {
		if err := checkEventType(q.EventType); err != nil {
			return nil, err
		}
		types = []string{q.EventType}
	}
	candidates := func(handle *gorm.DB) *gorm.DB {
		return q.narrow(handle.Where("entity_id = ? AND type IN ? AND tenant_id = ?", subject.ID, types, subject.TenantID))
	}
	if q.EventFilter == (EventFilter{EventType: q.EventType}) {
		return candidates, nil
	}
	// The dialects share no way to look into JSON, and an entity's events are few.
	ids, err := q.matching(candidates(s.sources.DB.Read(ctx)).Order("id DESC").Limit(len(types) * maxEventsOfType))
	return func(handle *gorm.DB) *gorm.DB { return handle.Where("id IN ?", ids) }, err
}
