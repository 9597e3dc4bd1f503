package rest

import (
	"context"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

func (s *server) profileRoutes() {
	profiles := resource[entity.Profile, entity.DeviceProfileJSON]{s.Entities.Profiles, entity.Profile.JSON, entity.DeviceProfileJSON.Entity}
	handle(s, post("/api/deviceProfile", tenantAdmins, "Create or replace a device profile"), profiles.save)
	handle(s, get("/api/deviceProfile/{id}", tenantAdmins, "Read a device profile"), profiles.get)
	handle(s, del("/api/deviceProfile/{id}", tenantAdmins, "Delete a device profile"), deleteBy(profiles.store.Delete))
	handle(s, get("/api/deviceProfiles", tenantAdmins, "List device profiles"), profiles.list)
	handle(s, post("/api/deviceProfile/{id}/default", tenantAdmins, "Make a device profile the default"), s.setDefaultProfile)
	handle(s, get("/api/deviceProfileInfo/default", tenantUsers, "Read the default device profile in brief"), s.defaultProfileInfo)
	handle(s, get("/api/deviceProfile/{id}/pipeline", tenantAdmins, "Read a profile's pipeline settings"), s.readPipeline)
	handle(s, post("/api/deviceProfile/{id}/pipeline", tenantAdmins, "Replace a profile's pipeline settings"), s.savePipeline)
	refuseUnknownMembers[model.PipelineSettings](s.api)
	refuseUnknownMembers[model.KeySettings](s.api)
	refuseUnknownMembers[model.InfluxSettings](s.api)
	refuseUnknownMembers[model.InfluxField](s.api)
}

func (s *server) setDefaultProfile(ctx context.Context, in *IDPath) (entity.DeviceProfileJSON, error) {
	profile, err := s.Entities.Profiles.SetDefault(ctx, callerOf(ctx), in.ID)
	return profile.JSON(), err
}

type deviceProfileInfoJSON struct {
	ID                 *model.EntityID `json:"id"`
	TenantID           *model.EntityID `json:"tenantId"`
	Name               string          `json:"name"`
	Image              *string         `json:"image"`
	DefaultDashboardID *model.EntityID `json:"defaultDashboardId"`
	Type               string          `json:"type"`
	TransportType      string          `json:"transportType"`
}

func (s *server) defaultProfileInfo(ctx context.Context, _ *none) (deviceProfileInfoJSON, error) {
	profile, err := s.Entities.Profiles.Default(ctx, callerOf(ctx))
	p := profile.JSON()
	return deviceProfileInfoJSON{p.ID, p.TenantID, p.Name, p.Image, p.DefaultDashboardID, p.Type, p.TransportType}, err
}

func (s *server) readPipeline(ctx context.Context, in *IDPath) (model.PipelineSettings, error) {
	profile, err := s.Entities.Profiles.Get(ctx, callerOf(ctx), in.ID)
	return profile.Pipeline, err
}

type savePipelineInput struct {
	IDPath
	Body model.PipelineSettings
}

func (s *server) savePipeline(ctx context.Context, in *savePipelineInput) (model.PipelineSettings, error) {
	return in.Body, s.Entities.SavePipeline(ctx, callerOf(ctx), in.ID, in.Body)
}
