package rest

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// holding gives the routes of a kind that one customer can hold: devices, assets and views. I is its Info form.
type holding[T, J, I any] struct {
	resource[T, J]
	// kind is the kind's name in paths and parameters, and noun its name in summaries.
	kind, noun, entityType string
	toInfo                 func(T, entity.Owner) I
	filters                []listParameter
}

var typeFilter = filterBy("type", "Keeps those of this type.", verbatim, entity.OfType)

// addRoutes adds all but the route that saves.
func (h holding[T, J, I]) addRoutes(s *server) {
	one, many := "/"+h.kind, "/"+h.kind+"s"
	handle(s, get("/api"+one+"/{id}", tenantUsers, "Read one "+h.noun), h.get)
	handle(s, get("/api"+one+"/info/{id}", tenantUsers, "Read one "+h.noun+" with its customer's title"), h.info)
	handle(s, del("/api"+one+"/{id}", tenantAdmins, "Delete one "+h.noun), deleteBy(h.store.Delete))
	handle(s, get("/api"+one+"/types", tenantUsers, "List the types of "+h.noun+"s"), h.types)
	h.addByIDs(s, get("/api"+many, tenantUsers, "Read "+h.noun+"s by id"), h.kind)

	byName := listParameter{name: h.kind + "Name", doc: "Exact name. The answer is then that " + h.noun + ", not a page."}
	handleList(s, get("/api/tenant"+many, tenantAdmins, "List "+h.noun+"s, or read one by name"), append([]listParameter{byName}, h.filters...), h.find)
	handleList(s, get("/api/tenant"+one+"Infos", tenantAdmins, "List "+h.noun+"s with their customers' titles"), h.filters, h.listInfos)
	handleList(s, get("/api/customer/{id}"+many, tenantUsers, "List a customer's "+h.noun+"s"), h.filters, h.listOfCustomer)
	handleList(s, get("/api/customer/{id}"+one+"Infos", tenantUsers, "List a customer's "+h.noun+"s with its title"), h.filters, h.listInfosOfCustomer)

	handle(s, post("/api/customer/{id}"+one+"/{entityId}", tenantAdmins, "Give one "+h.noun+" to a customer"), h.assign)
	handle(s, post("/api/customer/public"+one+"/{id}", tenantAdmins, "Make one "+h.noun+" public"), h.publish)
	handle(s, del("/api/customer"+one+"/{id}", tenantAdmins, "Take one "+h.noun+" from its customer"), h.unassign)
}

func (h holding[T, J, I]) find(ctx context.Context, in *ListQuery, filters []entity.Filter) (oneOrPage[J], error) {
	if name := in.values.Get(h.kind + "Name"); name != "" {
		return either[J](h.one(h.store.Named(ctx, callerOf(ctx), name)))
	}
	return either[J](h.page(h.store.List(ctx, callerOf(ctx), in.link(), filters...)))
}

func (h holding[T, J, I]) info(ctx context.Context, in *IDPath) (nothing I, _ error) {
	found, err := h.store.Get(ctx, callerOf(ctx), in.ID)
	if err != nil {
		return nothing, err
	}
	ownerOf, err := h.store.Owners(ctx, found)
	return h.toInfo(found, ownerOf(found)), err
}

func (h holding[T, J, I]) listInfos(ctx context.Context, in *ListQuery, filters []entity.Filter) (db.Page[I], error) {
	page, err := h.store.List(ctx, callerOf(ctx), in.link(), filters...)
	return h.infos(ctx, page, err)
}

func (h holding[T, J, I]) listInfosOfCustomer(ctx context.Context, in *OwnerListQuery, filters []entity.Filter) (db.Page[I], error) {
	page, err := h.store.ListOfCustomer(ctx, callerOf(ctx), in.ID, in.link(), filters...)
	return h.infos(ctx, page, err)
}

func (h holding[T, J, I]) infos(ctx context.Context, page db.Page[T], err error) (db.Page[I], error) {
	if err != nil {
		return db.Page[I]{}, err
	}
	ownerOf, err := h.store.Owners(ctx, page.Data...)
	return db.MapPage(page, func(found T) I { return h.toInfo(found, ownerOf(found)) }), err
}

type entitySubtypeJSON struct {
	TenantID   *model.EntityID `json:"tenantId"`
	EntityType string          `json:"entityType"`
	Type       string          `json:"type"`
}

func (h holding[T, J, I]) types(ctx context.Context, _ *none) ([]entitySubtypeJSON, error) {
	caller := callerOf(ctx)
	types, err := h.store.Types(ctx, caller)
	return convertAll(types, func(name string) entitySubtypeJSON {
		return entitySubtypeJSON{model.IDOf(auth.TypeTenant, caller.TenantID), h.entityType, name}
	}), err
}

// assignmentInput names a new owner, and the entity that it gets.
type assignmentInput struct {
	IDPath
	EntityID uuid.UUID `path:"entityId"`
}

func (h holding[T, J, I]) assign(ctx context.Context, in *assignmentInput) (J, error) {
	return h.one(h.store.Assign(ctx, callerOf(ctx), in.EntityID, entity.ToCustomer(in.ID)))
}

func (h holding[T, J, I]) publish(ctx context.Context, in *IDPath) (J, error) {
	return h.one(h.store.Assign(ctx, callerOf(ctx), in.ID, entity.ToPublic))
}

func (h holding[T, J, I]) unassign(ctx context.Context, in *IDPath) (J, error) {
	return h.one(h.store.Unassign(ctx, callerOf(ctx), in.ID))
}
