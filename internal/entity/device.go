package entity

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// Device is ThingsBoard's device. Only Name is required.
type Device struct {
	model.Meta
	CustomerID     uuid.UUID       `json:"customerId"`
	ProfileID      uuid.UUID       `json:"deviceProfileId" gorm:"column:device_profile_id"`
	Name           string          `json:"name" required:"true"`
	Type           string          `json:"type" doc:"The profile's name. Without deviceProfileId it picks the profile, which is created if missing."`
	Label          *string         `json:"label"`
	FirmwareID     uuid.UUID       `json:"firmwareId"`
	SoftwareID     uuid.UUID       `json:"softwareId"`
	DeviceData     json.RawMessage `json:"deviceData" gorm:"serializer:json"`
	AdditionalInfo json.RawMessage `json:"additionalInfo" gorm:"serializer:json" doc:"Free-form. gateway (boolean) lets the device report for others; aliases (array of strings) are further codes for it."`
	// AccessToken is taken, or generated, on creation. Read it later with Credentials.
	AccessToken string `json:"-" gorm:"->"`
	// The server sets these.
	FoldedName string `json:"-"`
	SearchText string `json:"-"`
	LaneKey    int64  `json:"-"`
	// Active is written by nothing that saves a device.
	Active bool `json:"-" gorm:"->"`
}

// DeviceJSON is a device as ThingsBoard writes it.
type DeviceJSON struct {
	MetaJSON
	CustomerID *model.EntityID `json:"customerId"`
	ProfileID  *model.EntityID `json:"deviceProfileId"`
	FirmwareID *model.EntityID `json:"firmwareId"`
	SoftwareID *model.EntityID `json:"softwareId"`
	Device
}

// JSON gives ThingsBoard's form.
func (d Device) JSON() DeviceJSON {
	return DeviceJSON{
		Device: d, MetaJSON: metaToJSON(auth.TypeDevice, d.Meta),
		CustomerID: model.OwnerID(auth.TypeCustomer, d.CustomerID), ProfileID: model.IDOf(auth.TypeDeviceProfile, d.ProfileID),
		FirmwareID: model.IDOf(auth.TypeOTAPackage, d.FirmwareID), SoftwareID: model.IDOf(auth.TypeOTAPackage, d.SoftwareID),
	}
}

// Entity gives the stored form.
func (j DeviceJSON) Entity() Device {
	d := j.Device
	d.ID, d.CustomerID, d.ProfileID = j.ID.UUID(), j.CustomerID.UUID(), j.ProfileID.UUID()
	d.FirmwareID, d.SoftwareID = j.FirmwareID.UUID(), j.SoftwareID.UUID()
	return d
}

func (s *Service) deviceStore() *Store[Device] {
	return &Store[Device]{
		noun: "Device", toJSON: (*Device).published,
		listing: db.Listing{
			Sort: map[string]string{
				"createdTime": "created_time", "type": "type", "deviceProfileName": "type", "label": "label",
				"customerTitle": "customer_title", "active": "active",
				// By the bare column SQLite would use the unique index, and read every row to search it.
				"name": "name || ''",
			},
			Lowered: "search_text",
		},
		meta: func(d *Device) *model.Meta { return &d.Meta }, subject: (*Device).subject,
		customer: func(d *Device) *uuid.UUID { return &d.CustomerID },
		prepare:  s.prepareDevice, saved: s.deviceSaved, deleting: s.deletingDevice,
	}
}

func (d *Device) published() any {
	form := d.JSON()
	if bytes.Contains(d.DeviceData, []byte("SNMP")) { // whose settings hold passphrases
		form.DeviceData = typeOnly(d.DeviceData, "transportConfiguration")
	}
	return form
}

func (d *Device) subject() auth.Subject {
	return auth.Subject{Type: auth.TypeDevice, ID: d.ID, Name: d.Name, TenantID: d.TenantID, CustomerID: d.CustomerID, LaneKey: uint32(d.LaneKey)}
}

// DeviceFor finds a device in the directory, if the caller may do op to it.
func (s *Service) DeviceFor(caller auth.Caller, op auth.Operation, id uuid.UUID) (*model.Device, error) {
	device := s.Directory.Device(id)
	if device == nil {
		return nil, s.Devices.notFound("id", id)
	}
	if err := caller.Check(op, auth.DeviceSubject(device)); err != nil {
		return nil, err
	}
	return device, nil
}

// Listed gives the device as the directory has it.
func (d *Device) Listed() *model.Device { return d.listed().device() }

func (d *Device) listed() *listedDevice {
	reach, _ := d.reach() // it was checked when saved
	listed := &listedDevice{login: login{kind: accessTokenType, id: d.AccessToken}, codes: append(reach.aliases, model.FoldCode(d.Name)), Device: model.Device{
		ID: d.ID, TenantID: d.TenantID, CustomerID: d.CustomerID, ProfileID: d.ProfileID,
		Name: d.Name, LaneKey: uint32(d.LaneKey),
		Gateway: reach.gateway, OverwritesActivity: reach.overwritesActivity, LastGateway: reach.lastGateway,
	}}
	if d.Label != nil {
		listed.Label = *d.Label
	}
	return listed
}

// complete sets the fields that follow from the name and the profile.
func (d *Device) complete(profile *Profile, old *Device) {
	d.ProfileID, d.Type, d.FoldedName, d.SearchText = profile.ID, profile.Name, model.FoldCode(d.Name), d.searchText()
	if isNull(d.DeviceData) {
		d.DeviceData = fmt.Appendf(nil, `{"configuration":{"type":"DEFAULT"},"transportConfiguration":{"type":%q}}`, profile.TransportType)
	}
	if old == nil {
		d.LaneKey, d.AccessToken = int64(model.LaneKey(d.TenantID, d.Name)), cmp.Or(d.AccessToken, generateToken())
	} else {
		d.LaneKey, d.Active, d.AccessToken = old.LaneKey, old.Active, ""
	}
}

func (d *Device) searchText() string {
	if d.Label == nil {
		return strings.ToLower(d.Name)
	}
	return strings.ToLower(d.Name + "\n" + *d.Label)
}

func (d *Device) check() error {
	if !isNull(d.DeviceData) && members(d.DeviceData) == nil {
		return model.Invalidf("deviceData must be a JSON object")
	}
	return checkFields(
		field{"name", &d.Name, CheckName},
		field{"type", optional(d.Type), CheckName},
		field{"label", d.Label, checkLabel},
		field{"accessToken", optional(d.AccessToken), checkToken},
	)
}

func (s *Service) prepareDevice(c *change, next, old *Device) error {
	if err := next.check(); err != nil {
		return err
	}
	profile, err := s.Profiles.choose(c, next.ProfileID, next.Type)
	if err != nil {
		return err
	}
	next.complete(&profile, old)
	return s.checkPackages(c, &profile, next.FirmwareID, next.SoftwareID)
}

func (s *Service) deviceSaved(c *change, next, old *Device) error {
	reach, err := next.reach()
	if err != nil {
		return err
	}
	if old == nil {
		err = insertCredentials(c, []Device{*next})
	} else if had, _ := old.reach(); had.gateway != reach.gateway || !slices.Equal(had.aliases, reach.aliases) {
		// A gateway may report for the whole tenant, so this is as grave as a change of credentials.
		err = c.caller.Check(auth.WriteCredentials, next.subject())
	}
	if err != nil {
		return err
	}
	if err := claimCodes(c, next, reach.aliases); err != nil {
		return err
	}
	listed := next.listed()
	c.AfterCommit(func() { s.Directory.putDevice(listed) })
	return nil
}

func (s *Service) deletingDevice(c *change, old *Device) error {
	if err := refuseIfViewed(c, old.subject()); err != nil {
		return err
	}
	c.AfterCommit(func() { s.Directory.removeDevice(old.ID) })
	s.revoke(c, old.ID)
	return nil
}
