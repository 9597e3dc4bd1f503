// Package attribute keeps the attributes of entities, in three scopes.
package attribute

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

// secretKey is the attribute that holds the secret for claiming a device. The audit log and events show it masked.
const secretKey = "claimingData"

// Sources are what the service works with.
type Sources struct {
	DB       db.DB
	Entities *entity.Service
	Live     *live.Hub
	Limits   model.Limits
}

// Service is safe for concurrent use.
type Service struct {
	sources Sources
	columns columns
}

// Open makes the service. Call it before the first write to an entity.
func Open(_ context.Context, sources Sources) (*Service, error) {
	s := &Service{sources: sources}
	sources.Entities.Observe(s.follow)
	return s, nil
}

// CheckScope refuses a scope that is none of the three.
func CheckScope(scope model.Scope) error {
	if !slices.Contains(model.Scopes, scope) {
		return model.Invalidf("scope %.40q is not one of %s, %s, %s", scope, model.ClientScope, model.ServerScope, model.SharedScope)
	}
	return nil
}

// Read gives those of the keys that have a value, or all if none is named, sorted by key. It checks no permission.
func (s *Service) Read(ctx context.Context, entity uuid.UUID, scope model.Scope, keys ...string) ([]model.Datum, error) {
	return read(s.sources.DB.Read(ctx), entity, scope, keys)
}

// Keys gives, sorted, each key that one of the entities has in scope, or in any scope if that is empty. It checks no permission.
func (s *Service) Keys(ctx context.Context, entities []uuid.UUID, scope model.Scope) ([]string, error) {
	union := map[string]bool{}
	for batch := range slices.Chunk(entities, batchSize) {
		query := s.sources.DB.Read(ctx).Table(table).Where("entity_id IN ?", batch)
		if scope != "" {
			query = query.Where("scope = ?", scope)
		}
		var keys []string
		if err := query.Distinct().Pluck("key", &keys).Error; err != nil {
			return nil, fmt.Errorf("read attribute keys: %w", err)
		}
		for _, key := range keys {
			union[key] = true
		}
	}
	keys := slices.AppendSeq([]string{}, maps.Keys(union))
	slices.Sort(keys)
	return keys, nil
}

// Save merges values, by key, into an entity's server or shared attributes. A Ts of 0 means now.
func (s *Service) Save(ctx context.Context, caller auth.Caller, id model.EntityID, scope model.Scope, values []model.Datum) error {
	return s.change(ctx, caller, id, func(tx *db.Tx, subject auth.Subject) error {
		return s.SaveIn(tx, caller, subject, scope, values)
	})
}

// SaveIn is Save as part of a larger transaction.
func (s *Service) SaveIn(tx *db.Tx, caller auth.Caller, subject auth.Subject, scope model.Scope, values []model.Datum) error {
	switch err := caller.Check(auth.Write, subject); {
	case err != nil:
		return err
	case scope == model.ClientScope:
		return model.Invalidf("scope %s is written only by the device: use %s or %s", scope, model.ServerScope, model.SharedScope)
	case len(values) == 0:
		return model.Invalidf(`there are no attributes to save: send an object such as {"maxRpm":1500}`)
	}
	if err := s.Put(tx, subject, scope, values); err != nil {
		return err
	}
	saved := make(map[string]model.Value, len(values))
	for _, datum := range values {
		saved[datum.Key] = datum.Value
	}
	if _, secret := saved[secretKey]; secret {
		saved[secretKey] = model.String("***")
	}
	return record(tx, caller, audit.AttributesUpdated, subject, scope, saved, saved)
}

// Delete removes keys from any scope. A key without a value is no error.
func (s *Service) Delete(ctx context.Context, caller auth.Caller, id model.EntityID, scope model.Scope, keys []string) error {
	if len(keys) == 0 {
		return model.Invalidf("keys is required: name the attributes to delete")
	}
	return s.change(ctx, caller, id, func(tx *db.Tx, subject auth.Subject) error {
		if err := s.Remove(tx, subject, scope, keys); err != nil {
			return err
		}
		return record(tx, caller, audit.AttributesDeleted, subject, scope, keys, map[string]any{"attributes": keys})
	})
}

// change runs body on an entity that the caller may write.
func (s *Service) change(ctx context.Context, caller auth.Caller, id model.EntityID, body func(*db.Tx, auth.Subject) error) error {
	return s.sources.DB.Write(ctx, func(tx *db.Tx) error {
		subject, err := s.sources.Entities.SubjectIn(tx.DB, caller, auth.Write, id)
		if err != nil {
			return err
		}
		return body(tx, subject)
	})
}

func record(tx *db.Tx, caller auth.Caller, action string, subject auth.Subject, scope model.Scope, attributes, message any) error {
	data := map[string]any{"entityId": subject.ID, "scope": scope, "attributes": attributes}
	return audit.Record(tx, caller.Did(action, subject, data).Telling(message, map[string]string{"scope": string(scope)}))
}
