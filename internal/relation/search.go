package relation

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

// Info is a relation with the names of its ends.
type Info struct {
	Relation
	FromName string `json:"fromName"`
	ToName   string `json:"toName"`
}

// TypeFilter matches relations. An empty field matches any.
type TypeFilter struct {
	RelationType string   `json:"relationType"`
	EntityTypes  []string `json:"entityTypes" doc:"Types of the end that is further from the root."`
}

func (f TypeFilter) matches(r Relation, far model.EntityID) bool {
	return (f.RelationType == "" || f.RelationType == r.Type) && (len(f.EntityTypes) == 0 || slices.Contains(f.EntityTypes, far.EntityType))
}

// maxFilters bounds the work for each relation found: the filters and their entity types, counted together.
const maxFilters = 200

// Search walks for a caller. It keeps the relations that match one of the filters,
// if there are any, and whose ends the caller may both read.
func (s *Service) Search(ctx context.Context, caller auth.Caller, walk Walk, filters ...TypeFilter) ([]Info, error) {
	size := len(filters)
	for _, filter := range filters {
		size += len(filter.EntityTypes)
	}
	if size > maxFilters {
		return nil, model.Invalidf("filters and their entityTypes number more than %d", maxFilters)
	}
	if _, err := s.sources.Entities.Subject(ctx, caller, auth.Read, walk.Root); err != nil {
		return nil, err
	}
	found, err := s.Walk(ctx, walk)
	if err != nil {
		return nil, err
	}
	return s.permitted(s.sources.DB.Read(ctx), caller, toSee, slices.DeleteFunc(found, func(r Relation) bool {
		return len(filters) > 0 && !slices.ContainsFunc(filters, func(f TypeFilter) bool { return f.matches(r, walk.Far(r)) })
	}))
}

// Reach gives, each once, the entities that the relations of Search lead to.
func (s *Service) Reach(ctx context.Context, caller auth.Caller, walk Walk, filters ...TypeFilter) (ids []uuid.UUID, _ error) {
	found, err := s.Search(ctx, caller, walk, filters...)
	reached := map[uuid.UUID]bool{}
	for _, info := range found {
		ids = appendNew(ids, reached, walk.Far(info.Relation).ID)
	}
	return ids, err
}

// need gives the permission that a caller must have on one end of a relation.
type need func(end model.EntityID) auth.Operation

func toSee(model.EntityID) auth.Operation { return auth.Read }

// toRelate lets administrators relate things to their tenant, which they cannot write.
func toRelate(end model.EntityID) auth.Operation {
	if end.EntityType == auth.TypeTenant {
		return auth.Read
	}
	return auth.Write
}

// permitted keeps, and names, the relations on both of whose ends the caller has what is needed.
func (s *Service) permitted(handle *gorm.DB, caller auth.Caller, needs need, found []Relation) ([]Info, error) {
	var ids []model.EntityID
	listed := map[model.EntityID]bool{}
	for _, r := range found {
		ids = appendNew(appendNew(ids, listed, r.From), listed, r.To)
	}
	subjects, err := s.sources.Entities.SubjectsIn(handle, ids)
	if err != nil {
		return nil, err
	}
	allowed := func(id model.EntityID) bool {
		subject, exists := subjects[id.ID]
		return exists && caller.Check(needs(id), subject) == nil
	}
	infos := make([]Info, 0, len(found))
	for _, r := range found {
		if allowed(r.From) && allowed(r.To) {
			infos = append(infos, Info{r, subjects[r.From.ID].Name, subjects[r.To.ID].Name})
		}
	}
	return infos, nil
}
