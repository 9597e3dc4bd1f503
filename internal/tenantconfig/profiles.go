package tenantconfig

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// profileFile is an asset profile, and what a device profile shares with one.
type profileFile struct {
	Name        string  `json:"name"`
	Description *string `json:"description,omitempty"`
	Image       *string `json:"image,omitempty"`
	Default     bool    `json:"default,omitempty"`
	// DefaultDashboard is a title.
	DefaultDashboard string  `json:"defaultDashboard,omitempty"`
	DefaultQueueName *string `json:"defaultQueueName,omitempty"`
}

func (f *profileFile) nameDashboard(handle *gorm.DB, id uuid.UUID) error {
	return handle.Raw("SELECT title FROM dashboard WHERE id = ?", id).Scan(&f.DefaultDashboard).Error
}

// findDashboard prefers, of several with the title, the one that is set.
func (f *profileFile) findDashboard(tx *db.Tx, caller auth.Caller, set uuid.UUID) (uuid.UUID, error) {
	if f.DefaultDashboard == "" {
		return uuid.Nil, nil
	}
	var found []uuid.UUID
	err := tx.Table("dashboard").Where("tenant_id = ? AND title = ?", caller.TenantID, db.MakeStorable(f.DefaultDashboard)).Pluck("id", &found).Error
	switch {
	case err != nil:
		return uuid.Nil, fmt.Errorf("find dashboard %q: %w", f.DefaultDashboard, err)
	case slices.Contains(found, set):
		return set, nil
	case len(found) != 1:
		return uuid.Nil, model.Invalidf("defaultDashboard needs one dashboard with the title %q, and there are %d", f.DefaultDashboard, len(found))
	}
	return found[0], nil
}

func (s Service) assetProfiles() folder {
	store := s.Entities.AssetProfiles
	return kind[entity.AssetProfile, profileFile]{
		folder: assetProfiles, entityType: auth.TypeAssetProfile, delete: store.DeleteIn,
		identify: func(p *entity.AssetProfile) (uuid.UUID, string) { return p.ID, p.Name },
		nameOf:   func(file *profileFile) string { return file.Name },
		describe: func(handle *gorm.DB, p *entity.AssetProfile) (profileFile, error) {
			file := profileFile{Name: p.Name, Description: p.Description, Image: p.Image, Default: p.Default, DefaultQueueName: p.DefaultQueueName}
			err := file.nameDashboard(handle, p.DefaultDashboardID)
			return file, err
		},
		save: func(tx *db.Tx, caller auth.Caller, p *entity.AssetProfile, file *profileFile) (err error) {
			p.Name, p.Description, p.Image, p.DefaultQueueName = file.Name, file.Description, file.Image, file.DefaultQueueName
			if p.DefaultDashboardID, err = file.findDashboard(tx, caller, p.DefaultDashboardID); err != nil {
				return err
			}
			if err := store.SaveIn(tx, caller, p); err != nil || !file.Default {
				return err
			}
			_, err = store.SetDefaultIn(tx, caller, p.ID)
			return err
		},
	}
}

type deviceProfileFile struct {
	profileFile
	TransportType string                 `json:"transportType,omitempty"`
	ProvisionType string                 `json:"provisionType,omitempty"`
	ProfileData   json.RawMessage        `json:"profileData,omitempty"`
	Pipeline      model.PipelineSettings `json:"pipeline,omitzero"`
}

func (s Service) deviceProfiles() folder {
	return kind[entity.Profile, deviceProfileFile]{
		folder: deviceProfiles, entityType: auth.TypeDeviceProfile, delete: s.Entities.Profiles.DeleteIn,
		identify: func(p *entity.Profile) (uuid.UUID, string) { return p.ID, p.Name },
		nameOf:   func(file *deviceProfileFile) string { return file.Name },
		describe: describeDeviceProfile, save: s.saveDeviceProfile,
	}
}

func describeDeviceProfile(handle *gorm.DB, p *entity.Profile) (deviceProfileFile, error) {
	file := deviceProfileFile{
		profileFile{Name: p.Name, Description: p.Description, Image: p.Image, Default: p.Default, DefaultQueueName: p.DefaultQueueName},
		p.TransportType, p.ProvisionType, withSecret(p.ProfileData, nil), p.Pipeline,
	}
	err := file.nameDashboard(handle, p.DefaultDashboardID)
	return file, err
}

func (s Service) saveDeviceProfile(tx *db.Tx, caller auth.Caller, p *entity.Profile, file *deviceProfileFile) (err error) {
	if err := checkProfileData(file.ProfileData); err != nil {
		return err
	}
	secret := secretOf(p.ProfileData)
	if p.ProvisionDeviceKey == nil && strings.HasSuffix(file.ProvisionType, "_DEVICES") {
		p.ProvisionDeviceKey, secret = new(rand.Text()), strconv.AppendQuote(nil, rand.Text())
	}
	p.Name, p.Description, p.Image, p.DefaultQueueName = file.Name, file.Description, file.Image, file.DefaultQueueName
	p.TransportType, p.ProvisionType, p.ProfileData = file.TransportType, file.ProvisionType, withSecret(file.ProfileData, secret)
	if p.DefaultDashboardID, err = file.findDashboard(tx, caller, p.DefaultDashboardID); err != nil {
		return err
	}
	if err = s.Entities.Profiles.SaveIn(tx, caller, p); err == nil && !reflect.DeepEqual(p.Pipeline, file.Pipeline) {
		err = s.Entities.SavePipelineIn(tx, caller, p.ID, file.Pipeline)
	}
	if err != nil || !file.Default {
		return err
	}
	_, err = s.Entities.Profiles.SetDefaultIn(tx, caller, p.ID)
	return err
}

const provisionMember, secretMember = "provisionConfiguration", "provisionDeviceSecret"

type object = map[string]json.RawMessage

// openProfileData gives nil for what is no object.
func openProfileData(profileData json.RawMessage) (data, provisioning object) {
	_ = json.Unmarshal(profileData, &data)
	_ = json.Unmarshal(data[provisionMember], &provisioning)
	return data, provisioning
}

// checkProfileData is stricter than the API, which keeps whatever it is sent: "alarm" for "alarms" would turn every rule off.
func checkProfileData(profileData json.RawMessage) error {
	known := []string{"alarms", "configuration", provisionMember, "transportConfiguration"}
	data, _ := openProfileData(profileData)
	for _, name := range slices.Sorted(maps.Keys(data)) {
		if !slices.Contains(known, name) {
			return model.Invalidf("profileData.%.64s is not one of %s", name, strings.Join(known, ", "))
		}
	}
	if secretOf(profileData) != nil {
		return model.Invalidf("%s does not belong in a file: remove it, and set it with POST /api/deviceProfile", secretMember)
	}
	return nil
}

func secretOf(profileData json.RawMessage) json.RawMessage {
	_, provisioning := openProfileData(profileData)
	return unlessNull(provisioning[secretMember])
}

// withSecret replaces the provisioning secret, or for nil removes it. What is malformed is left for the save to refuse.
func withSecret(profileData, secret json.RawMessage) json.RawMessage {
	data, provisioning := openProfileData(profileData)
	if data == nil && len(profileData) > 0 || provisioning == nil && secret == nil {
		return profileData
	}
	return withMember(data, provisionMember, withMember(provisioning, secretMember, secret))
}

// withMember writes an object with one member replaced, or for nil left out.
func withMember(members object, name string, value json.RawMessage) json.RawMessage {
	changed := object{}
	maps.Copy(changed, members)
	if changed[name] = value; value == nil {
		delete(changed, name)
	}
	document, _ := json.Marshal(changed) // each part has been parsed
	return document
}
