package rest

import (
	"context"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
)

func (s *server) tenancyRoutes() {
	s.tenantRoutes()
	s.tenantProfileRoutes()
	s.customerRoutes()
	s.userRoutes()
}

type tenantInfoJSON struct {
	entity.TenantJSON
	TenantProfileName string `json:"tenantProfileName"`
}

func (s *server) tenantRoutes() {
	tenants := resource[entity.Tenant, entity.TenantJSON]{s.Entities.Tenants, entity.Tenant.JSON, entity.TenantJSON.Entity}
	infos := resource[entity.Tenant, tenantInfoJSON]{store: tenants.store, toJSON: func(t entity.Tenant) tenantInfoJSON {
		return tenantInfoJSON{t.JSON(), s.Entities.TenantProfileName(t.ID)}
	}}
	handle(s, post("/api/tenant", sysAdmins, "Create or replace a tenant"), tenants.save)
	handle(s, get("/api/tenant/{id}", administrators, "Read a tenant"), tenants.get)
	handle(s, get("/api/tenant/info/{id}", administrators, "Read a tenant with its profile's name"), infos.get)
	handle(s, del("/api/tenant/{id}", administrators, "Delete a tenant and all it has"), deleteBy(s.Entities.DeleteTenant))
	tenants.addPageOrIDs(s, get("/api/tenants", sysAdmins, "List tenants, or read some by id"), idsParameter("tenant"), tenants.list)
	handle(s, get("/api/tenantInfos", sysAdmins, "List tenants with their profiles' names"), infos.list)
	handle(s, get("/api/usage", tenantAdmins, "Read what the tenant has, and its limits"), func(ctx context.Context, _ *none) (entity.Usage, error) {
		return s.Entities.Usage(ctx, callerOf(ctx))
	})
}

func (s *server) tenantProfileRoutes() {
	profiles := catalog[entity.TenantProfile, entity.TenantProfileJSON, profileNameJSON]{
		resource: resource[entity.TenantProfile, entity.TenantProfileJSON]{s.Entities.TenantProfiles, entity.TenantProfile.JSON, entity.TenantProfileJSON.Entity},
		toInfo:   func(p entity.TenantProfile) profileNameJSON { return profileNameJSON{*p.JSON().ID, p.Name} },
	}
	ids := idsParameter("tenantProfile")
	ids.name = "ids"
	handle(s, post("/api/tenantProfile", sysAdmins, "Create or replace a tenant profile"), profiles.save)
	handle(s, get("/api/tenantProfile/{id}", sysAdmins, "Read a tenant profile"), profiles.get)
	handle(s, del("/api/tenantProfile/{id}", sysAdmins, "Delete a tenant profile"), deleteBy(profiles.store.Delete))
	handle(s, post("/api/tenantProfile/{id}/default", sysAdmins, "Make a tenant profile the default"), profiles.setDefault)
	profiles.addPageOrIDs(s, get("/api/tenantProfiles", sysAdmins, "List tenant profiles, or read some by id"), ids, profiles.list)
	handle(s, get("/api/tenantProfileInfos", sysAdmins, "List the names of tenant profiles"), profiles.infos().list)
	handle(s, get("/api/tenantProfileInfo/{id}", sysAdmins, "Read the name of a tenant profile"), profiles.infos().get)
	handle(s, get("/api/tenantProfileInfo/default", sysAdmins, "Read the name of the default tenant profile"), profiles.defaultInfo)
}

// addPageOrIDs adds a route that answers with list's page, or with an array if it is given ids.
func (r resource[T, J]) addPageOrIDs(s *server, at route, ids listParameter, list func(context.Context, *PageQuery) (db.Page[J], error)) {
	handleList(s, at, []listParameter{ids}, func(ctx context.Context, in *ListQuery, _ []entity.Filter) (oneOrPage[J], error) {
		if in.values.Has(ids.name) {
			return either[J](r.byIDs(ctx, &in.KindQuery, ids))
		}
		return either[J](list(ctx, &in.PageQuery))
	})
}
