package rest

import (
	"context"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// catalog gives the routes of a kind of profile. I is its Info form.
type catalog[P, J, I any] struct {
	resource[P, J]
	// member is "device" or "asset".
	member  string
	toInfo  func(P) I
	filters []listParameter
}

func (k catalog[P, J, I]) addRoutes(s *server) {
	kind, noun := k.member+"Profile", k.member+" profile"
	path := "/api/" + kind
	handle(s, post(path, tenantAdmins, "Create or replace one "+noun), k.save)
	handle(s, get(path+"/{id}", tenantAdmins, "Read one "+noun), k.get)
	handle(s, del(path+"/{id}", tenantAdmins, "Delete one "+noun), deleteBy(k.store.Delete))
	handle(s, get(path+"s", tenantAdmins, "List "+noun+"s"), k.list)
	handle(s, post(path+"/{id}/default", tenantAdmins, "Make one "+noun+" the default"), k.setDefault)
	handle(s, get(path+"/names", tenantUsers, "List the names of "+noun+"s"), k.names)
	handle(s, get(path+"Info/default", tenantUsers, "Read the default "+noun+" in brief"), k.defaultInfo)
	handle(s, get(path+"Info/{id}", tenantUsers, "Read one "+noun+" in brief"), k.infos().brief)
	handleList(s, get(path+"Infos", tenantUsers, "List "+noun+"s in brief, or read some by id"), append(k.filters, k.idsParameter()), k.findInfos)
}

func (k catalog[P, J, I]) infos() resource[P, I] {
	return resource[P, I]{store: k.store, toJSON: k.toInfo}
}

func (k catalog[P, J, I]) idsParameter() listParameter { return idsParameter(k.member + "Profile") }

func (k catalog[P, J, I]) setDefault(ctx context.Context, in *IDPath) (J, error) {
	return k.one(k.store.SetDefault(ctx, callerOf(ctx), in.ID))
}

func (k catalog[P, J, I]) defaultInfo(ctx context.Context, _ *none) (I, error) {
	return k.infos().one(k.store.Default(ctx, callerOf(ctx)))
}

func (k catalog[P, J, I]) findInfos(ctx context.Context, in *ListQuery, filters []entity.Filter) (oneOrPage[I], error) {
	if ids := k.idsParameter(); in.values.Has(ids.name) {
		return either[I](k.infos().byIDs(ctx, &in.KindQuery, ids))
	}
	return either[I](k.infos().listBriefs(ctx, in, filters))
}

type profileNamesInput struct {
	ActiveOnly bool `query:"activeOnly" doc:"Leaves out the profiles that nothing uses."`
}

type profileNameJSON struct {
	ID   model.EntityID `json:"id"`
	Name string         `json:"name"`
}

func (k catalog[P, J, I]) names(ctx context.Context, in *profileNamesInput) ([]profileNameJSON, error) {
	found, err := k.store.Names(ctx, callerOf(ctx), in.ActiveOnly)
	return convertAll(found, func(profile auth.Subject) profileNameJSON { return profileNameJSON{profile.EntityID(), profile.Name} }), err
}

// ProfileInfoJSON is the brief form of an asset profile, and part of a device profile's.
type ProfileInfoJSON struct {
	ID                 *model.EntityID `json:"id"`
	TenantID           *model.EntityID `json:"tenantId"`
	Name               string          `json:"name"`
	Image              *string         `json:"image"`
	DefaultDashboardID *model.EntityID `json:"defaultDashboardId"`
}
