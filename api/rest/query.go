package rest

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/query"
)

func (s *server) queryRoutes() {
	handle(s, post("/api/entitiesQuery/find", anyUser, "Find entities by their fields, attributes and latest values"), answerQuery(s.Queries.Find))
	handle(s, post("/api/entitiesQuery/count", anyUser, "Count the entities that match"), answerQuery(s.Queries.Count))
	handle(s, post("/api/entitiesQuery/find/keys", anyUser, "List the keys of the entities that match"), s.findEntityKeys)
	handle(s, post("/api/alarmsQuery/find", tenantUsers, "Find the alarms of the entities that match"), answerQuery(s.Queries.FindAlarms))
	handle(s, post("/api/alarmsQuery/count", tenantUsers, "Count the alarms that match"), answerQuery(s.Queries.CountAlarms))
	handle(s, get("/api/deviceProfile/devices/keys/timeseries", tenantAdmins, "List the time-series keys of a profile's devices"), s.profileSeriesKeys)
	handle(s, get("/api/deviceProfile/devices/keys/attributes", tenantAdmins, "List the attribute keys of a profile's devices"), s.profileAttributeKeys)
}

// answerQuery makes the handler of a route whose body is a query.
func answerQuery[Q, A any](answer func(context.Context, auth.Caller, Q) (A, error)) func(context.Context, *struct{ Body Q }) (A, error) {
	return func(ctx context.Context, in *struct{ Body Q }) (A, error) { return answer(ctx, callerOf(ctx), in.Body) }
}

type entityKeysInput struct {
	Timeseries bool        `query:"timeseries"`
	Attributes bool        `query:"attributes"`
	Scope      model.Scope `query:"scope" doc:"Default: the attributes of all scopes."`
	Body       query.EntityQuery
}

func (s *server) findEntityKeys(ctx context.Context, in *entityKeysInput) (query.AvailableKeys, error) {
	return s.Queries.FindKeys(ctx, callerOf(ctx), in.Body, query.KeyKinds{Timeseries: in.Timeseries, Attributes: in.Attributes, Scope: in.Scope})
}

type profileKeysInput struct {
	Profile uuid.UUID `query:"deviceProfileId" doc:"Default: all profiles."`
}

func (s *server) profileSeriesKeys(ctx context.Context, in *profileKeysInput) ([]string, error) {
	keys, err := s.Queries.ProfileKeys(ctx, callerOf(ctx), in.Profile, query.KeyKinds{Timeseries: true})
	return keys.Timeseries, err
}

func (s *server) profileAttributeKeys(ctx context.Context, in *profileKeysInput) ([]string, error) {
	keys, err := s.Queries.ProfileKeys(ctx, callerOf(ctx), in.Profile, query.KeyKinds{Attributes: true})
	return keys.Attribute, err
}
