package rest

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

type deviceInfoJSON struct {
	entity.DeviceJSON
	entity.Owner
	DeviceProfileName string `json:"deviceProfileName"`
	Active            bool   `json:"active"`
}

func (s *server) deviceRoutes() {
	holding[entity.Device, entity.DeviceJSON, deviceInfoJSON]{
		resource: resource[entity.Device, entity.DeviceJSON]{s.Entities.Devices, entity.Device.JSON, entity.DeviceJSON.Entity},
		kind:     "device", noun: "device", entityType: auth.TypeDevice,
		toInfo: func(d entity.Device, owner entity.Owner) deviceInfoJSON {
			return deviceInfoJSON{d.JSON(), owner, d.Type, d.Active}
		},
		filters: []listParameter{
			typeFilter,
			filterBy("deviceProfileId", "The UUID of a profile.", uuid.Parse, entity.OfDeviceProfile),
			filterByFlag("active", "Keeps the devices that are active, or those that are not.", entity.OfActivity),
		},
	}.addRoutes(s)
	handle(s, post("/api/device", tenantUsers, "Create or replace a device"), s.saveDevice)
	handle(s, post("/api/device-with-credentials", tenantUsers, "Save a device and its credentials, or neither"), s.saveDeviceWithCredentials)
	handle(s, post("/api/tenant/{id}/device/{entityId}", tenantAdmins, "Give a device to another tenant"), s.moveDevice)
	handle(s, get("/api/device/{id}/credentials", tenantUsers, "Read a device's credentials"), s.readCredentials)
	handle(s, post("/api/device/credentials", tenantAdmins, "Replace a device's credentials"), s.saveCredentials)
}

type saveDeviceInput struct {
	AccessToken string `query:"accessToken" doc:"Token of a new device. Default: a random one."`
	NamePolicyQuery
	Body entity.DeviceJSON
}

func (s *server) saveDevice(ctx context.Context, in *saveDeviceInput) (entity.DeviceJSON, error) {
	in.Body.AccessToken = in.AccessToken
	saved, err := s.Entities.Devices.SaveUnder(ctx, callerOf(ctx), in.Body.Entity(), in.policy())
	return saved.JSON(), err
}

type deviceWithCredentialsJSON struct {
	Device      entity.DeviceJSON    `json:"device" required:"true"`
	Credentials credentialsAloneJSON `json:"credentials" required:"true"`
}

// credentialsAloneJSON is credentials without ids, which those of a new device cannot have.
type credentialsAloneJSON struct {
	CredentialsType  string  `json:"credentialsType" required:"true"`
	CredentialsID    string  `json:"credentialsId"`
	CredentialsValue *string `json:"credentialsValue"`
}

func (s *server) saveDeviceWithCredentials(ctx context.Context, in *saveNamedInput[deviceWithCredentialsJSON]) (entity.DeviceJSON, error) {
	given := in.Body.Credentials
	credentials := entity.Credentials{CredentialsType: given.CredentialsType, CredentialsID: given.CredentialsID, CredentialsValue: given.CredentialsValue}
	saved, err := s.Entities.SaveWithCredentials(ctx, callerOf(ctx), in.Body.Device.Entity(), credentials, in.policy())
	return saved.JSON(), err
}

func (s *server) moveDevice(ctx context.Context, in *assignmentInput) (entity.DeviceJSON, error) {
	moved, err := s.Entities.MoveDevice(ctx, callerOf(ctx), in.EntityID, in.ID)
	return moved.JSON(), err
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
