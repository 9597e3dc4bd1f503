package rest

import (
	"context"
	"encoding/json"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// maxDatapoints is how many points ThingsBoard's widgets are told to ask for at most.
const maxDatapoints = 50_000

type dashboardResource struct {
	resource[entity.Dashboard, entity.DashboardJSON]
	entities *entity.Service
}

func (s *server) dashboardRoutes() {
	store := s.Entities.Dashboards
	dashboards := dashboardResource{resource[entity.Dashboard, entity.DashboardJSON]{store, entity.Dashboard.JSON, entity.DashboardJSON.Entity}, s.Entities}
	handle(s, post("/api/dashboard", tenantAdmins, "Create or replace a dashboard"), dashboards.save)
	handle(s, get("/api/dashboard/{id}", tenantUsers, "Read a dashboard"), dashboards.get)
	handle(s, del("/api/dashboard/{id}", tenantAdmins, "Delete a dashboard"), deleteBy(store.Delete))
	handle(s, get("/api/dashboard/serverTime", anyUser, "Read the server's clock, in milliseconds"),
		func(context.Context, *none) (int64, error) { return time.Now().UnixMilli(), nil })
	handle(s, get("/api/dashboard/maxDatapointsLimit", anyUser, "Read how many points a widget may ask for"),
		func(context.Context, *none) (int, error) { return maxDatapoints, nil })

	infos := resource[entity.Dashboard, entity.DashboardInfoJSON]{store: store, toJSON: entity.Dashboard.InfoJSON}
	mobile := []listParameter{filterByFlag("mobile", "true leaves out those with mobileHide.", entity.ForMobile)}
	handle(s, get("/api/dashboard/info/{id}", anyUser, "Read a dashboard in brief"), infos.brief)
	infos.addByIDs(s, get("/api/dashboards", tenantUsers, "Read dashboards in brief by id"), "dashboard")
	handleList(s, get("/api/tenant/dashboards", tenantAdmins, "List dashboards"), mobile, infos.listBriefs)
	handleList(s, get("/api/customer/{id}/dashboards", tenantUsers, "List a customer's dashboards"), mobile, infos.listOfCustomer)
	handleList(s, get("/api/tenant/{id}/dashboards", sysAdmins, "List a tenant's dashboards"), mobile,
		func(ctx context.Context, in *OwnerListQuery, filters []entity.Filter) (db.Page[entity.DashboardInfoJSON], error) {
			return infos.page(store.ListBriefs(ctx, callerOf(ctx), in.ID, in.link(), filters...))
		})

	handle(s, post("/api/customer/{id}/dashboard/{entityId}", tenantAdmins, "Share a dashboard with a customer"), dashboards.withCustomer(entity.ShareAlso))
	handle(s, del("/api/customer/{id}/dashboard/{entityId}", tenantAdmins, "Take a dashboard from a customer"), dashboards.withCustomer(entity.ShareNoMore))
	handle(s, post("/api/customer/public/dashboard/{id}", tenantAdmins, "Make a dashboard public"), dashboards.withPublic(entity.ShareAlso))
	handle(s, del("/api/customer/public/dashboard/{id}", tenantAdmins, "Make a dashboard private"), dashboards.withPublic(entity.ShareNoMore))
	handle(s, post("/api/dashboard/{id}/customers", tenantAdmins, "Replace a dashboard's customers"), dashboards.withMany(entity.ShareOnly))
	handle(s, post("/api/dashboard/{id}/customers/add", tenantAdmins, "Add to a dashboard's customers"), dashboards.withMany(entity.ShareAlso))
	handle(s, post("/api/dashboard/{id}/customers/remove", tenantAdmins, "Remove some of a dashboard's customers"), dashboards.withMany(entity.ShareNoMore))
}

func (r dashboardResource) withCustomer(how entity.Sharing) func(context.Context, *assignmentInput) (entity.DashboardJSON, error) {
	return func(ctx context.Context, in *assignmentInput) (entity.DashboardJSON, error) {
		return r.one(r.entities.ShareWith(ctx, callerOf(ctx), in.EntityID, how, entity.ToCustomer(in.ID)))
	}
}

func (r dashboardResource) withPublic(how entity.Sharing) func(context.Context, *IDPath) (entity.DashboardJSON, error) {
	return func(ctx context.Context, in *IDPath) (entity.DashboardJSON, error) {
		return r.one(r.entities.ShareWith(ctx, callerOf(ctx), in.ID, how, entity.ToPublic))
	}
}

type shareInput struct {
	IDPath
	Body *json.RawMessage `doc:"An array of customers' UUIDs."`
}

func (r dashboardResource) withMany(how entity.Sharing) func(context.Context, *shareInput) (entity.DashboardJSON, error) {
	return func(ctx context.Context, in *shareInput) (entity.DashboardJSON, error) {
		var customers []uuid.UUID
		// ThingsBoard's Python client sends {} for an empty list.
		if in.Body != nil && string(*in.Body) != "{}" && json.Unmarshal(*in.Body, &customers) != nil {
			return entity.DashboardJSON{}, model.Invalidf("body must be an array of customers' UUIDs")
		}
		return r.one(r.entities.Share(ctx, callerOf(ctx), in.ID, how, customers))
	}
}
