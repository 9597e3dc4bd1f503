package rest

import (
	"context"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
)

const typeOTAPackage = "OTA_PACKAGE"

type deviceResource struct {
	resource[entity.Device, deviceJSON]
}

func (s *server) deviceRoutes() {
	devices := deviceResource{resource[entity.Device, deviceJSON]{s.Entities.Devices, deviceToJSON, deviceFromJSON}}
	handle(s, post("/api/device", tenantUsers, "Create or replace a device"), devices.saveWithToken)
	handle(s, get("/api/device/{id}", tenantUsers, "Read a device"), devices.get)
	handle(s, del("/api/device/{id}", tenantAdmins, "Delete a device"), deleteBy(devices.store.Delete))
	handle(s, get("/api/tenant/devices", tenantAdmins, "List devices, or read one by deviceName"), devices.find)
	handle(s, get("/api/device/{id}/credentials", tenantUsers, "Read a device's credentials"), s.readCredentials)
	handle(s, post("/api/device/credentials", tenantAdmins, "Replace a device's credentials"), s.saveCredentials)
}

type deviceJSON struct {
	MetaJSON
	CustomerID *EntityID `json:"customerId"`
	ProfileID  *EntityID `json:"deviceProfileId"`
	FirmwareID *EntityID `json:"firmwareId"`
	SoftwareID *EntityID `json:"softwareId"`
	entity.Device
}

func deviceToJSON(d entity.Device) deviceJSON {
	return deviceJSON{
		Device: d, MetaJSON: metaToJSON(auth.TypeDevice, d.Meta),
		CustomerID: ownerID(auth.TypeCustomer, d.CustomerID), ProfileID: entityID(auth.TypeDeviceProfile, d.ProfileID),
		FirmwareID: entityID(typeOTAPackage, d.FirmwareID), SoftwareID: entityID(typeOTAPackage, d.SoftwareID),
	}
}

func deviceFromJSON(j deviceJSON) entity.Device {
	d := j.Device
	d.ID, d.CustomerID, d.ProfileID = j.ID.value(), j.CustomerID.value(), j.ProfileID.value()
	d.FirmwareID, d.SoftwareID = j.FirmwareID.value(), j.SoftwareID.value()
	return d
}

type saveDeviceInput struct {
	AccessToken string `query:"accessToken" doc:"Token of a new device. Default: a random one."`
	Body        deviceJSON
}

func (r deviceResource) saveWithToken(ctx context.Context, in *saveDeviceInput) (deviceJSON, error) {
	in.Body.AccessToken = in.AccessToken
	return r.save(ctx, &struct{ Body deviceJSON }{in.Body})
}

type findDevicesInput struct {
	DeviceName string `query:"deviceName" doc:"Exact name. The answer is then that device, not a page."`
	Type       string `query:"type" doc:"Name of a device profile."`
	PageQuery
}

func (r deviceResource) find(ctx context.Context, in *findDevicesInput) (oneOrPage[deviceJSON], error) {
	if in.DeviceName != "" {
		return either[deviceJSON](r.one(r.store.Named(ctx, callerOf(ctx), in.DeviceName)))
	}
	return either[deviceJSON](r.page(r.store.List(ctx, callerOf(ctx), in.link(), entity.OfType(in.Type))))
}

type credentialsJSON struct {
	ID       *EntityID `json:"id"`
	DeviceID *EntityID `json:"deviceId" required:"true"`
	entity.Credentials
}

func credentialsToJSON(c entity.Credentials, err error) (credentialsJSON, error) {
	return credentialsJSON{Credentials: c, ID: entityID("", c.ID), DeviceID: entityID(auth.TypeDevice, c.DeviceID)}, err
}

func (s *server) readCredentials(ctx context.Context, in *IDPath) (credentialsJSON, error) {
	return credentialsToJSON(s.Entities.Credentials(ctx, callerOf(ctx), in.ID))
}

func (s *server) saveCredentials(ctx context.Context, in *struct{ Body credentialsJSON }) (credentialsJSON, error) {
	next := in.Body.Credentials
	next.ID, next.DeviceID = in.Body.ID.value(), in.Body.DeviceID.value()
	return credentialsToJSON(s.Entities.SaveCredentials(ctx, callerOf(ctx), next))
}
