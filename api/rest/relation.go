package rest

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/relation"
)

func (s *server) relationRoutes() {
	handle(s, post("/api/relation", anyUser, "Save a relation"), withoutAnswer(s.saveRelation))
	handle(s, post("/api/v2/relation", anyUser, "Save a relation, and answer with it"), s.saveRelation)
	handle(s, get("/api/relation", anyUser, "Read a relation"), s.readRelation)
	handle(s, del("/api/relation", anyUser, "Delete a relation"), withoutAnswer(s.deleteRelation))
	handle(s, del("/api/v2/relation", anyUser, "Delete a relation, and answer with it"), s.deleteRelation)
	handle(s, del("/api/relations", anyUser, "Delete an entity's relations, in both directions"), s.deleteRelations)
	s.relationSearchRoutes()
}

func withoutAnswer[I, O any](handler func(context.Context, *I) (O, error)) func(context.Context, *I) (none, error) {
	return func(ctx context.Context, in *I) (none, error) {
		_, err := handler(ctx, in)
		return none{}, err
	}
}

func (s *server) saveRelation(ctx context.Context, in *struct{ Body relation.Relation }) (relation.Relation, error) {
	return s.Relations.Save(ctx, callerOf(ctx), in.Body)
}

type relationKeyInput struct {
	FromID    uuid.UUID `query:"fromId" required:"true"`
	FromType  string    `query:"fromType" required:"true"`
	ToID      uuid.UUID `query:"toId" required:"true"`
	ToType    string    `query:"toType" required:"true"`
	Type      string    `query:"relationType" required:"true"`
	TypeGroup string    `query:"relationTypeGroup" doc:"Default: COMMON."`
}

func (in *relationKeyInput) key() relation.Relation {
	return relation.Relation{
		From: model.EntityID{EntityType: in.FromType, ID: in.FromID}, To: model.EntityID{EntityType: in.ToType, ID: in.ToID},
		Type: in.Type, TypeGroup: in.TypeGroup,
	}
}

func (s *server) readRelation(ctx context.Context, in *relationKeyInput) (relation.Relation, error) {
	return s.Relations.Get(ctx, callerOf(ctx), in.key())
}

func (s *server) deleteRelation(ctx context.Context, in *relationKeyInput) (relation.Relation, error) {
	return s.Relations.Delete(ctx, callerOf(ctx), in.key())
}

type deleteRelationsInput struct {
	EntityID   uuid.UUID `query:"entityId" required:"true"`
	EntityType string    `query:"entityType" required:"true"`
	TypeGroup  string    `query:"relationTypeGroup" doc:"Default: COMMON."`
}

func (s *server) deleteRelations(ctx context.Context, in *deleteRelationsInput) (none, error) {
	return none{}, s.Relations.DeleteAll(ctx, callerOf(ctx), model.EntityID{EntityType: in.EntityType, ID: in.EntityID}, in.TypeGroup)
}
