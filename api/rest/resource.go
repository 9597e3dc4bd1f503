package rest

import (
	"context"
	"encoding/json"
	"reflect"

	"github.com/danielgtaylor/huma/v2"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
)

// resource gives the handlers that every kind of entity has. J is the JSON
// form of T: it embeds T, and shadows each bare UUID with an EntityID.
type resource[T, J any] struct {
	store    *entity.Store[T]
	toJSON   func(T) J
	fromJSON func(J) T
}

func (r resource[T, J]) one(found T, err error) (nothing J, _ error) {
	if err != nil {
		return nothing, err
	}
	return r.toJSON(found), nil
}

func (r resource[T, J]) get(ctx context.Context, in *IDPath) (J, error) {
	return r.one(r.store.Get(ctx, callerOf(ctx), in.ID))
}

func (r resource[T, J]) save(ctx context.Context, in *struct{ Body J }) (J, error) {
	return r.one(r.store.Save(ctx, callerOf(ctx), r.fromJSON(in.Body)))
}

type saveNamedInput[J any] struct {
	NamePolicyQuery
	Body J
}

// saveNamed is save for a kind that takes ThingsBoard's policies on names that are taken.
func (r resource[T, J]) saveNamed(ctx context.Context, in *saveNamedInput[J]) (J, error) {
	return r.one(r.store.SaveUnder(ctx, callerOf(ctx), r.fromJSON(in.Body), in.policy()))
}

func (r resource[T, J]) brief(ctx context.Context, in *IDPath) (J, error) {
	return r.one(r.store.Brief(ctx, callerOf(ctx), in.ID))
}

func (r resource[T, J]) addByIDs(s *server, at route, kind string) {
	ids := idsParameter(kind)
	handleList(s, at, []listParameter{ids}, func(ctx context.Context, in *KindQuery, _ []entity.Filter) ([]J, error) {
		return r.byIDs(ctx, in, ids)
	})
}

func (r resource[T, J]) byIDs(ctx context.Context, in *KindQuery, parameter listParameter) ([]J, error) {
	ids, err := in.ids(parameter)
	if err != nil {
		return nil, err
	}
	found, err := r.store.Briefs(ctx, callerOf(ctx), ids)
	return convertAll(found, r.toJSON), err
}

func (r resource[T, J]) listBriefs(ctx context.Context, in *ListQuery, filters []entity.Filter) (db.Page[J], error) {
	caller := callerOf(ctx)
	return r.page(r.store.ListBriefs(ctx, caller, caller.TenantID, in.link(), filters...))
}

func (r resource[T, J]) listOfCustomer(ctx context.Context, in *OwnerListQuery, filters []entity.Filter) (db.Page[J], error) {
	return r.page(r.store.ListOfCustomer(ctx, callerOf(ctx), in.ID, in.link(), filters...))
}

func (r resource[T, J]) list(ctx context.Context, in *PageQuery) (db.Page[J], error) {
	return r.page(r.store.List(ctx, callerOf(ctx), in.link()))
}

func (r resource[T, J]) page(found db.Page[T], err error) (db.Page[J], error) {
	return db.MapPage(found, r.toJSON), err
}

// convertAll never gives nil, which would be written as null.
func convertAll[T, J any](items []T, convert func(T) J) []J {
	return db.MapPage(db.Page[T]{Data: items}, convert).Data
}

func deleteBy(remove func(context.Context, auth.Caller, uuid.UUID) error) func(context.Context, *IDPath) (none, error) {
	return func(ctx context.Context, in *IDPath) (none, error) { return none{}, remove(ctx, callerOf(ctx), in.ID) }
}

// oneOrPage is the answer of a route where the query picks a J or a page of them.
type oneOrPage[J any] struct{ answer any }

func either[J any](answer any, err error) (oneOrPage[J], error) { return oneOrPage[J]{answer}, err }

// MarshalJSON implements json.Marshaler.
func (o oneOrPage[J]) MarshalJSON() ([]byte, error) { return json.Marshal(o.answer) }

// Schema implements huma.SchemaProvider.
func (oneOrPage[J]) Schema(registry huma.Registry) *huma.Schema {
	return &huma.Schema{AnyOf: []*huma.Schema{
		registry.Schema(reflect.TypeFor[db.Page[J]](), true, ""), registry.Schema(reflect.TypeFor[J](), true, ""),
	}}
}
