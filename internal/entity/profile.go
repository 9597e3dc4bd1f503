package entity

import (
	"cmp"
	"encoding/json"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// Profile is ThingsBoard's device profile. Only Name is required.
type Profile struct {
	model.Meta
	Name                   string          `json:"name" required:"true"`
	Description            *string         `json:"description"`
	Image                  *string         `json:"image"`
	Default                bool            `json:"default" gorm:"column:is_default"`
	Type                   string          `json:"type"`
	TransportType          string          `json:"transportType"`
	ProvisionType          string          `json:"provisionType"`
	ProvisionDeviceKey     *string         `json:"provisionDeviceKey"`
	DefaultRuleChainID     uuid.UUID       `json:"defaultRuleChainId"`
	DefaultEdgeRuleChainID uuid.UUID       `json:"defaultEdgeRuleChainId"`
	DefaultDashboardID     uuid.UUID       `json:"defaultDashboardId"`
	DefaultQueueName       *string         `json:"defaultQueueName"`
	FirmwareID             uuid.UUID       `json:"firmwareId"`
	SoftwareID             uuid.UUID       `json:"softwareId"`
	ProfileData            json.RawMessage `json:"profileData" gorm:"serializer:json" doc:"Kept as sent. Its member alarms holds the alarm rules."`
	// Pipeline is taken on creation; after that only SavePipeline changes it.
	Pipeline model.PipelineSettings `json:"-" gorm:"serializer:json"`
	// EarlierPipelines, oldest first, are for reports that a store still owes.
	EarlierPipelines []earlierPipeline `json:"-" gorm:"serializer:json"`
}

// TableName is for GORM.
func (Profile) TableName() string { return "device_profile" }

// DeviceProfileJSON is a device profile as ThingsBoard writes it.
type DeviceProfileJSON struct {
	MetaJSON
	DefaultRuleChainID     *model.EntityID `json:"defaultRuleChainId"`
	DefaultEdgeRuleChainID *model.EntityID `json:"defaultEdgeRuleChainId"`
	DefaultDashboardID     *model.EntityID `json:"defaultDashboardId"`
	FirmwareID             *model.EntityID `json:"firmwareId"`
	SoftwareID             *model.EntityID `json:"softwareId"`
	Profile
}

// JSON gives ThingsBoard's form.
func (p Profile) JSON() DeviceProfileJSON {
	return DeviceProfileJSON{
		Profile: p, MetaJSON: metaToJSON(auth.TypeDeviceProfile, p.Meta),
		DefaultRuleChainID:     model.IDOf(auth.TypeRuleChain, p.DefaultRuleChainID),
		DefaultEdgeRuleChainID: model.IDOf(auth.TypeRuleChain, p.DefaultEdgeRuleChainID),
		DefaultDashboardID:     model.IDOf(auth.TypeDashboard, p.DefaultDashboardID),
		FirmwareID:             model.IDOf(auth.TypeOTAPackage, p.FirmwareID),
		SoftwareID:             model.IDOf(auth.TypeOTAPackage, p.SoftwareID),
	}
}

// Entity gives the stored form.
func (j DeviceProfileJSON) Entity() Profile {
	p := j.Profile
	p.ID, p.DefaultDashboardID = j.ID.UUID(), j.DefaultDashboardID.UUID()
	p.DefaultRuleChainID, p.DefaultEdgeRuleChainID = j.DefaultRuleChainID.UUID(), j.DefaultEdgeRuleChainID.UUID()
	p.FirmwareID, p.SoftwareID = j.FirmwareID.UUID(), j.SoftwareID.UUID()
	return p
}

const defaultProfileData = `{"configuration":{"type":"DEFAULT"},"transportConfiguration":{"type":"DEFAULT"},` +
	`"provisionConfiguration":{"type":"DISABLED","provisionDeviceSecret":null},"alarms":null}`

func (s *Service) profileStore() *Store[Profile] {
	return &Store[Profile]{
		noun: "Device profile", toJSON: (*Profile).published, bulky: []string{"profile_data", "pipeline", "earlier_pipelines"},
		catalog: &catalog[Profile]{
			member: "device", isDefault: func(p *Profile) *bool { return &p.Default },
			blank: func(name string) Profile { return Profile{Name: name} },
		},
		listing: db.Listing{
			Sort: map[string]string{
				"createdTime": "created_time", "name": "name", "type": "type", "transportType": "transport_type",
				"description": "description", "isDefault": "is_default",
			},
			Search: []string{"name"},
		},
		meta: func(p *Profile) *model.Meta { return &p.Meta },
		subject: func(p *Profile) auth.Subject {
			return auth.Subject{Type: auth.TypeDeviceProfile, ID: p.ID, Name: p.Name, TenantID: p.TenantID}
		},
		prepare: s.prepareProfile, saved: s.profileSaved, deleting: s.deletingProfile,
	}
}

func (p *Profile) published() any {
	form := p.JSON()
	form.Image, form.ProvisionDeviceKey, form.ProfileData = nil, nil, typeOnly(p.ProfileData, "provisionConfiguration")
	return form
}

func (p *Profile) listed() *model.Profile {
	listed := &model.Profile{ID: p.ID, TenantID: p.TenantID, Name: p.Name, TransportType: p.TransportType, Alarms: p.alarms()}
	listed.MQTT, _ = p.mqttSettings() // settings that an earlier version stored unchecked stay without effect
	for _, earlier := range p.EarlierPipelines {
		listed.Pipeline = earlier.Settings
		next := *listed
		next.Edition, next.Earlier = earlier.Until, listed
		listed = &next
	}
	listed.Pipeline = p.Pipeline
	return listed
}

func (p *Profile) alarms() json.RawMessage {
	if alarms := members(p.ProfileData)["alarms"]; !isNull(alarms) {
		return alarms
	}
	return nil
}

func (p *Profile) fillDefaults() {
	p.Type, p.TransportType = cmp.Or(p.Type, "DEFAULT"), cmp.Or(p.TransportType, "DEFAULT")
	p.ProvisionType = cmp.Or(p.ProvisionType, "DISABLED")
	if p.ProvisionDeviceKey != nil && *p.ProvisionDeviceKey == "" {
		p.ProvisionDeviceKey = nil
	}
	if isNull(p.ProfileData) {
		p.ProfileData = json.RawMessage(defaultProfileData)
	}
}

func (p *Profile) check() error {
	if members(p.ProfileData) == nil {
		return model.Invalidf("profileData must be a JSON object")
	}
	if _, err := p.mqttSettings(); err != nil {
		return err
	}
	return checkFields(
		field{"name", &p.Name, CheckName},
		field{"description", p.Description, checkProse},
		field{"image", p.Image, checkProse},
		field{"type", &p.Type, oneOf("DEFAULT")},
		field{"transportType", &p.TransportType, oneOf("DEFAULT", "MQTT", "COAP", "LWM2M", "SNMP")},
		field{"provisionType", &p.ProvisionType, oneOf("DISABLED", "ALLOW_CREATE_NEW_DEVICES", "CHECK_PRE_PROVISIONED_DEVICES", "X509_CERTIFICATE_CHAIN")},
		field{"provisionDeviceKey", p.ProvisionDeviceKey, checkToken},
		field{"defaultQueueName", p.DefaultQueueName, checkLabel},
	)
}

func (s *Service) prepareProfile(c *change, next, old *Profile) error {
	next.fillDefaults()
	if err := next.check(); err != nil {
		return err
	}
	if alarms := next.alarms(); alarms != nil {
		if err := s.checkAlarms(alarms); err != nil {
			return err
		}
	}
	if old == nil {
		if err := checkPipeline(next.Pipeline); err != nil {
			return err
		}
	} else {
		next.Pipeline, next.EarlierPipelines = old.Pipeline, old.EarlierPipelines
	}
	return cmp.Or(
		s.Profiles.keepOneDefault(c, next, old),
		s.checkDashboard(c, next.TenantID, next.DefaultDashboardID),
		s.checkPackages(c, next, next.FirmwareID, next.SoftwareID),
		c.refuseIf(model.Invalidf("provisionDeviceKey belongs to another device profile"),
			"device_profile", "provision_device_key = ? AND id <> ?", next.ProvisionDeviceKey, next.ID),
	)
}

func (s *Service) profileSaved(c *change, next, old *Profile) error {
	if err := s.Profiles.retypeMembers(c, next, old); err != nil {
		return err
	}
	return s.relistProfile(c, next.ID)
}

// relistProfile lists what was stored, which shares no memory with the caller's copy.
func (s *Service) relistProfile(c *change, id uuid.UUID) error {
	stored, err := s.Profiles.load(c.DB, c.caller, auth.Read, id)
	if err == nil {
		c.AfterCommit(func() { s.Directory.putProfile(stored.listed()) })
	}
	return err
}

func (s *Service) deletingProfile(c *change, old *Profile) error {
	if err := s.Profiles.refuseIfNeeded(c, old); err != nil {
		return err
	}
	// Only the profile itself and its devices, of which none is left, could use its packages.
	along := &change{Tx: c.Tx, caller: c.caller, cascading: true}
	if _, err := s.OTAPackages.removeFound(along, c.Where("device_profile_id = ?", old.ID)); err != nil {
		return err
	}
	c.AfterCommit(func() { s.Directory.removeProfile(old.ID) })
	return nil
}

// profileNamed creates the profile if it is missing. No name means the default profile.
func (s *Service) profileNamed(c *change, name string) (Profile, error) {
	return s.Profiles.choose(c, uuid.Nil, name)
}
