package rest

import (
	"context"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

func (s *server) profileRoutes() {
	catalog[entity.Profile, entity.DeviceProfileJSON, deviceProfileInfoJSON]{
		resource: resource[entity.Profile, entity.DeviceProfileJSON]{s.Entities.Profiles, entity.Profile.JSON, entity.DeviceProfileJSON.Entity},
		member:   "device", toInfo: deviceProfileInfo,
		filters: []listParameter{filterBy("transportType", "Keeps those of this transport.", verbatim, entity.OfTransport)},
	}.addRoutes(s)
	handle(s, get("/api/deviceProfile/{id}/pipeline", tenantAdmins, "Read a profile's pipeline settings"), s.readPipeline)
	handle(s, post("/api/deviceProfile/{id}/pipeline", tenantAdmins, "Replace a profile's pipeline settings"), s.savePipeline)
	refuseUnknownMembers[model.PipelineSettings](s.api)
	refuseUnknownMembers[model.KeySettings](s.api)
	refuseUnknownMembers[model.InfluxSettings](s.api)
	refuseUnknownMembers[model.InfluxField](s.api)
}

type deviceProfileInfoJSON struct {
	ProfileInfoJSON
	Type          string `json:"type"`
	TransportType string `json:"transportType"`
}

func deviceProfileInfo(profile entity.Profile) deviceProfileInfoJSON {
	p := profile.JSON()
	return deviceProfileInfoJSON{ProfileInfoJSON{p.ID, p.TenantID, p.Name, p.Image, p.DefaultDashboardID}, p.Type, p.TransportType}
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
