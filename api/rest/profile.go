package rest

import (
	"context"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

const (
	typeRuleChain = "RULE_CHAIN"
	typeDashboard = "DASHBOARD"
)

func (s *server) profileRoutes() {
	profiles := resource[entity.Profile, deviceProfileJSON]{s.Entities.Profiles, profileToJSON, profileFromJSON}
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

type deviceProfileJSON struct {
	MetaJSON
	DefaultRuleChainID     *EntityID `json:"defaultRuleChainId"`
	DefaultEdgeRuleChainID *EntityID `json:"defaultEdgeRuleChainId"`
	DefaultDashboardID     *EntityID `json:"defaultDashboardId"`
	FirmwareID             *EntityID `json:"firmwareId"`
	SoftwareID             *EntityID `json:"softwareId"`
	entity.Profile
}

func profileToJSON(p entity.Profile) deviceProfileJSON {
	return deviceProfileJSON{
		Profile: p, MetaJSON: metaToJSON(auth.TypeDeviceProfile, p.Meta),
		DefaultRuleChainID:     entityID(typeRuleChain, p.DefaultRuleChainID),
		DefaultEdgeRuleChainID: entityID(typeRuleChain, p.DefaultEdgeRuleChainID),
		DefaultDashboardID:     entityID(typeDashboard, p.DefaultDashboardID),
		FirmwareID:             entityID(typeOTAPackage, p.FirmwareID),
		SoftwareID:             entityID(typeOTAPackage, p.SoftwareID),
	}
}

func profileFromJSON(j deviceProfileJSON) entity.Profile {
	p := j.Profile
	p.ID, p.DefaultDashboardID = j.ID.value(), j.DefaultDashboardID.value()
	p.DefaultRuleChainID, p.DefaultEdgeRuleChainID = j.DefaultRuleChainID.value(), j.DefaultEdgeRuleChainID.value()
	p.FirmwareID, p.SoftwareID = j.FirmwareID.value(), j.SoftwareID.value()
	return p
}

func (s *server) setDefaultProfile(ctx context.Context, in *IDPath) (deviceProfileJSON, error) {
	profile, err := s.Entities.SetDefaultProfile(ctx, callerOf(ctx), in.ID)
	return profileToJSON(profile), err
}

type deviceProfileInfoJSON struct {
	ID                 *EntityID `json:"id"`
	TenantID           *EntityID `json:"tenantId"`
	Name               string    `json:"name"`
	Image              *string   `json:"image"`
	DefaultDashboardID *EntityID `json:"defaultDashboardId"`
	Type               string    `json:"type"`
	TransportType      string    `json:"transportType"`
}

func (s *server) defaultProfileInfo(ctx context.Context, _ *none) (deviceProfileInfoJSON, error) {
	profile, err := s.Entities.DefaultProfile(ctx, callerOf(ctx))
	p := profileToJSON(profile)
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
