package rest

import (
	"context"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

type deviceResource struct {
	resource[entity.Device, entity.DeviceJSON]
}

func (s *server) deviceRoutes() {
	devices := deviceResource{resource[entity.Device, entity.DeviceJSON]{s.Entities.Devices, entity.Device.JSON, entity.DeviceJSON.Entity}}
	handle(s, post("/api/device", tenantUsers, "Create or replace a device"), devices.saveWithToken)
	handle(s, get("/api/device/{id}", tenantUsers, "Read a device"), devices.get)
	handle(s, del("/api/device/{id}", tenantAdmins, "Delete a device"), deleteBy(devices.store.Delete))
	handle(s, get("/api/tenant/devices", tenantAdmins, "List devices, or read one by deviceName"), devices.find)
	handle(s, get("/api/device/{id}/credentials", tenantUsers, "Read a device's credentials"), s.readCredentials)
	handle(s, post("/api/device/credentials", tenantAdmins, "Replace a device's credentials"), s.saveCredentials)
}

type saveDeviceInput struct {
	AccessToken string `query:"accessToken" doc:"Token of a new device. Default: a random one."`
	Body        entity.DeviceJSON
}

func (r deviceResource) saveWithToken(ctx context.Context, in *saveDeviceInput) (entity.DeviceJSON, error) {
	in.Body.AccessToken = in.AccessToken
	return r.save(ctx, &struct{ Body entity.DeviceJSON }{in.Body})
}

type findDevicesInput struct {
	DeviceName string `query:"deviceName" doc:"Exact name. The answer is then that device, not a page."`
	Type       string `query:"type" doc:"Name of a device profile."`
	PageQuery
}

func (r deviceResource) find(ctx context.Context, in *findDevicesInput) (oneOrPage[entity.DeviceJSON], error) {
	if in.DeviceName != "" {
		return either[entity.DeviceJSON](r.one(r.store.Named(ctx, callerOf(ctx), in.DeviceName)))
	}
	return either[entity.DeviceJSON](r.page(r.store.List(ctx, callerOf(ctx), in.link(), entity.OfType(in.Type))))
}

type credentialsJSON struct {
	ID       *model.EntityID `json:"id"`
	DeviceID *model.EntityID `json:"deviceId" required:"true"`
	entity.Credentials
}

func credentialsToJSON(c entity.Credentials, err error) (credentialsJSON, error) {
	return credentialsJSON{Credentials: c, ID: model.IDOf("", c.ID), DeviceID: model.IDOf(auth.TypeDevice, c.DeviceID)}, err
}

func (s *server) readCredentials(ctx context.Context, in *IDPath) (credentialsJSON, error) {
	return credentialsToJSON(s.Entities.Credentials(ctx, callerOf(ctx), in.ID))
}

func (s *server) saveCredentials(ctx context.Context, in *struct{ Body credentialsJSON }) (credentialsJSON, error) {
	next := in.Body.Credentials
	next.ID, next.DeviceID = in.Body.ID.UUID(), in.Body.DeviceID.UUID()
	return credentialsToJSON(s.Entities.SaveCredentials(ctx, callerOf(ctx), next))
}
