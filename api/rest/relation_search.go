package rest

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/relation"
)

func (s *server) relationSearchRoutes() {
	plain := relationSearch[relation.Relation]{s.Relations, func(info relation.Info) relation.Relation { return info.Relation }}
	named := relationSearch[relationInfo]{s.Relations, func(info relation.Info) relationInfo { return relationInfo(info) }}
	handle(s, get("/api/relations", anyUser, "List the relations from or to an entity"), plain.list)
	handle(s, get("/api/relations/info", anyUser, "List the relations from or to an entity, with names"), named.list)
	handle(s, post("/api/relations", anyUser, "Walk the relations from or to an entity"), plain.walk)
	handle(s, post("/api/relations/info", anyUser, "Walk the relations from or to an entity, with names"), named.walk)
	s.relatedEntityRoutes()
}

// relationInfo names the schema.
type relationInfo relation.Info

// relationSearch answers with relations in the form J.
type relationSearch[J any] struct {
	relations *relation.Service
	toJSON    func(relation.Info) J
}

func (r relationSearch[J]) search(ctx context.Context, walk relation.Walk, filters ...relation.TypeFilter) ([]J, error) {
	found, err := r.relations.Search(ctx, callerOf(ctx), walk, filters...)
	answer := make([]J, len(found))
	for i, info := range found {
		answer[i] = r.toJSON(info)
	}
	return answer, err
}

type listRelationsInput struct {
	FromID    uuid.UUID `query:"fromId"`
	FromType  string    `query:"fromType"`
	ToID      uuid.UUID `query:"toId" doc:"With toType, in place of fromId and fromType."`
	ToType    string    `query:"toType"`
	Type      string    `query:"relationType"`
	TypeGroup string    `query:"relationTypeGroup" doc:"Default: COMMON."`
}

func (r relationSearch[J]) list(ctx context.Context, in *listRelationsInput) ([]J, error) {
	walk := relation.Walk{Root: model.EntityID{EntityType: in.FromType, ID: in.FromID}, Direction: relation.From, TypeGroup: in.TypeGroup, MaxLevel: 1}
	switch {
	case (in.FromID == uuid.Nil) == (in.ToID == uuid.Nil):
		return nil, model.Invalidf("give either fromId and fromType, or toId and toType")
	case in.ToID != uuid.Nil:
		walk.Root, walk.Direction = model.EntityID{EntityType: in.ToType, ID: in.ToID}, relation.To
	}
	return r.search(ctx, walk, relation.TypeFilter{RelationType: in.Type})
}

type relationsSearchParameters struct {
	RootID        uuid.UUID `json:"rootId" required:"true"`
	RootType      string    `json:"rootType" required:"true"`
	Direction     string    `json:"direction" required:"true" doc:"FROM follows relations out of the root, TO into it."`
	TypeGroup     string    `json:"relationTypeGroup" doc:"Default: COMMON."`
	MaxLevel      *int      `json:"maxLevel" doc:"Default: 1. With 0 or less, all levels."`
	LastLevelOnly bool      `json:"fetchLastLevelOnly"`
}

func (p relationsSearchParameters) walk() relation.Walk {
	walk := relation.Walk{
		Root: model.EntityID{EntityType: p.RootType, ID: p.RootID}, Direction: p.Direction,
		TypeGroup: p.TypeGroup, MaxLevel: 1, LastLevelOnly: p.LastLevelOnly,
	}
	if p.MaxLevel != nil {
		walk.MaxLevel = *p.MaxLevel
	}
	return walk
}

type relationsQuery struct {
	Parameters relationsSearchParameters `json:"parameters" required:"true"`
	Filters    []relation.TypeFilter     `json:"filters" doc:"A relation must match one. They trim the answer; the walk follows every type."`
}

func (r relationSearch[J]) walk(ctx context.Context, in *struct{ Body relationsQuery }) ([]J, error) {
	return r.search(ctx, in.Body.Parameters.walk(), in.Body.Filters...)
}
