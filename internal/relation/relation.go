// Package relation keeps the relations between entities, and walks them.
package relation

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

const (
	// Common is the group of a relation that names none.
	Common = "COMMON"
	// Contains is the usual type of relation.
	Contains = "Contains"

	table = "relation"
)

// groups are all that ThingsBoard's clients accept.
var groups = []string{Common, "DASHBOARD", "RULE_CHAIN", "RULE_NODE", "EDGE", "EDGE_AUTO_ASSIGN_RULE_CHAIN"}

// Relation leads from one entity to another of the same tenant. Its ends, Type and TypeGroup identify it.
type Relation struct {
	From           model.EntityID  `json:"from" required:"true"`
	To             model.EntityID  `json:"to" required:"true"`
	Type           string          `json:"type" required:"true" doc:"Free text, such as Contains or Manages."`
	TypeGroup      string          `json:"typeGroup" doc:"Default: COMMON."`
	Version        int64           `json:"version" doc:"Rises with each save. It is ignored in a request."`
	AdditionalInfo json.RawMessage `json:"additionalInfo"`
}

// Sources are what the service works with.
type Sources struct {
	DB       db.DB
	Entities *entity.Service
}

// Service is safe for concurrent use.
type Service struct {
	sources Sources
	// maxRelations is a field so that a test need not store so many.
	maxRelations int
}

// Open makes the service. Call it before the first write to an entity.
func Open(_ context.Context, sources Sources) (*Service, error) {
	sources.Entities.Observe(follow)
	return &Service{sources, maxRelations}, nil
}

// follow deletes the relations of an entity that leaves its tenant.
func follow(tx *db.Tx, change entity.Change) error {
	if _, left := change.Departure(); !left {
		return nil
	}
	id := change.Subject.ID.String()
	if _, err := tx.Run("DELETE FROM relation WHERE from_id = ? OR to_id = ?", id, id); err != nil {
		return fmt.Errorf("delete the relations of %s: %w", id, err)
	}
	return nil
}

// groupNamed checks a group's name, and fills in the default.
func groupNamed(name string) (string, error) {
	group := cmp.Or(name, Common)
	if !slices.Contains(groups, group) {
		return "", model.Invalidf("the relation's typeGroup %.40q is not one of %s", name, strings.Join(groups, ", "))
	}
	return group, nil
}

// appendFound reads the relations that query finds. It goes around GORM's reflection, for a fleet's sake.
func appendFound(found []Relation, query *gorm.DB) ([]Relation, error) {
	rows, err := query.Table(table).Select("from_id, from_type, to_id, to_type, type, type_group, version, additional_info").Rows()
	if err != nil {
		return nil, fmt.Errorf("look for relations: %w", err)
	}
	defer rows.Close()
	var r Relation
	targets := []any{&r.From.ID, &r.From.EntityType, &r.To.ID, &r.To.EntityType, &r.Type, &r.TypeGroup, &r.Version, (*[]byte)(&r.AdditionalInfo)}
	for err == nil && rows.Next() {
		err = rows.Scan(targets...)
		found = append(found, r)
	}
	if err := cmp.Or(err, rows.Err()); err != nil {
		return nil, fmt.Errorf("read relations: %w", err)
	}
	return found, nil
}
