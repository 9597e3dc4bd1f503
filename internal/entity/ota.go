package entity

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/url"
	"reflect"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// The types of OTA package.
const (
	Firmware = "FIRMWARE"
	Software = "SOFTWARE"
)

const maxURLBytes = 2048

// OTAPackage is firmware or software for the devices of one profile: a file that is uploaded once, or a URL.
type OTAPackage struct {
	model.Meta
	ProfileID uuid.UUID `json:"deviceProfileId" gorm:"column:device_profile_id"`
	Type      string    `json:"type" required:"true" doc:"FIRMWARE or SOFTWARE."`
	Title     string    `json:"title" required:"true"`
	// Release is what ThingsBoard calls the package's version.
	Release string  `json:"-" gorm:"column:release_name"`
	Tag     string  `json:"tag" doc:"Default: the title and the version."`
	URL     *string `json:"url" doc:"Where devices fetch the package, in place of a file."`
	FileDetails
	// UploadID names the chunks of the file. It is uuid.Nil until there is one.
	UploadID       uuid.UUID       `json:"-"`
	AdditionalInfo json.RawMessage `json:"additionalInfo" gorm:"serializer:json"`
}

// FileDetails are set by the upload. Those of a package with a URL are kept as sent.
type FileDetails struct {
	FileName          *string `json:"fileName"`
	ContentType       *string `json:"contentType"`
	ChecksumAlgorithm *string `json:"checksumAlgorithm"`
	Checksum          *string `json:"checksum"`
	DataSize          *int64  `json:"dataSize"`
}

// TableName is for GORM.
func (OTAPackage) TableName() string { return "ota_package" }

// OTAPackageJSON is a package as ThingsBoard writes it.
type OTAPackageJSON struct {
	MetaJSON
	ProfileID *model.EntityID `json:"deviceProfileId" required:"true"`
	Version   string          `json:"version" required:"true" doc:"The release, such as 1.2.0."`
	Name      string          `json:"name" doc:"Always the title."`
	HasData   bool            `json:"hasData" doc:"Whether it has a file or a URL."`
	UsesURL   bool            `json:"usesUrl,omitempty" doc:"Makes url required."`
	OTAPackage
}

// JSON gives ThingsBoard's form.
func (p OTAPackage) JSON() OTAPackageJSON {
	return OTAPackageJSON{
		OTAPackage: p, MetaJSON: metaToJSON(auth.TypeOTAPackage, p.Meta), ProfileID: model.IDOf(auth.TypeDeviceProfile, p.ProfileID),
		Version: p.Release, Name: p.Title, HasData: p.hasData(),
	}
}

// Entity gives the stored form.
func (j OTAPackageJSON) Entity() OTAPackage {
	p := j.OTAPackage
	p.ID, p.ProfileID, p.Release = j.ID.UUID(), j.ProfileID.UUID(), j.Version
	switch {
	case j.UsesURL:
		p.URL = cmp.Or(p.URL, new(""))
	case p.URL != nil:
		p.URL = optional(*p.URL)
	}
	return p
}

func (p *OTAPackage) hasData() bool { return p.URL != nil || p.UploadID != uuid.Nil }

// ReadyFor keeps the packages of one type that can be rolled out to the devices of a profile.
func ReadyFor(profile uuid.UUID, packageType string) Filter {
	return func(query *gorm.DB) *gorm.DB {
		return query.Where("device_profile_id = ? AND type = ? AND (url IS NOT NULL OR upload_id <> ?)", profile, packageType, uuid.Nil)
	}
}

// published leaves out the URL, which often carries a signature or a password.
func (p *OTAPackage) published() any {
	form := p.JSON()
	form.URL = nil
	return form
}

func (s *Service) otaStore() *Store[OTAPackage] {
	return &Store[OTAPackage]{
		noun: "OTA package", nameColumn: "title", toJSON: (*OTAPackage).published,
		listing: db.Listing{
			Sort: map[string]string{
				"createdTime": "created_time", "type": "type", "title": "title", "version": "release_name", "tag": "tag",
				"url": "url", "fileName": "file_name", "dataSize": "data_size", "checksum": "checksum",
			},
			Search: []string{"title"},
		},
		meta: func(p *OTAPackage) *model.Meta { return &p.Meta },
		subject: func(p *OTAPackage) auth.Subject {
			return auth.Subject{Type: auth.TypeOTAPackage, ID: p.ID, Name: p.Title, TenantID: p.TenantID}
		},
		prepare: s.preparePackage, deleting: deletingPackage,
	}
}

func checkURL(text string) error {
	if parsed, err := url.Parse(text); err != nil || parsed.Host == "" || len(text) > maxURLBytes {
		return errors.New("must be a whole address, such as https://example.com/fw.bin, of at most 2048 bytes")
	}
	return nil
}

func (d *FileDetails) check() error {
	if d.DataSize != nil && *d.DataSize < 0 {
		return model.Invalidf("dataSize must be 0 or more")
	}
	return checkFields(
		field{"fileName", d.FileName, checkLabel},
		field{"contentType", d.ContentType, checkLabel},
		field{"checksumAlgorithm", d.ChecksumAlgorithm, checkChecksumAlgorithm},
		field{"checksum", d.Checksum, checkLabel},
	)
}

func (s *Service) preparePackage(c *change, next, old *OTAPackage) error {
	if old != nil {
		return next.succeed(old)
	}
	if next.UploadID = uuid.Nil; next.URL == nil {
		next.FileDetails = FileDetails{}
	}
	if err := cmp.Or(checkFields(
		field{"title", &next.Title, CheckName},
		field{"version", &next.Release, CheckName},
		field{"type", &next.Type, oneOf(Firmware, Software)},
		field{"tag", optional(next.Tag), checkLabel},
		field{"url", next.URL, checkURL},
	), next.check()); err != nil {
		return err
	}
	next.Tag = cmp.Or(next.Tag, next.Title+" "+next.Release)
	if _, err := s.Profiles.referent(c, next.TenantID, "deviceProfileId", next.ProfileID); err != nil {
		return err
	}
	return c.refuseIf(model.Invalidf("OTA package with such title and version already exists!"),
		"ota_package", "tenant_id = ? AND title = ? AND release_name = ?", next.TenantID, next.Title, next.Release)
}

// succeed lets only additionalInfo change, as devices may have been told of the rest. What is left out is kept.
func (p *OTAPackage) succeed(old *OTAPackage) error {
	for _, fixed := range []struct {
		name      string
		next, old any
	}{
		{"type", p.Type, old.Type}, {"title", p.Title, old.Title}, {"version", p.Release, old.Release}, {"tag", p.Tag, old.Tag},
		{"deviceProfileId", p.ProfileID, old.ProfileID}, {"url", p.URL, old.URL}, {"fileName", p.FileName, old.FileName},
		{"contentType", p.ContentType, old.ContentType}, {"checksumAlgorithm", p.ChecksumAlgorithm, old.ChecksumAlgorithm},
		{"checksum", p.Checksum, old.Checksum}, {"dataSize", p.DataSize, old.DataSize},
	} {
		if !reflect.ValueOf(fixed.next).IsZero() && !reflect.DeepEqual(fixed.next, fixed.old) {
			return model.Invalidf("%s of an OTA package cannot be changed: create another package", fixed.name)
		}
	}
	kept := *old
	kept.Meta, kept.AdditionalInfo = p.Meta, p.AdditionalInfo
	*p = kept
	return nil
}

func deletingPackage(c *change, old *OTAPackage) error {
	if c.cascading {
		return nil
	}
	refusal := model.Invalidf("OTA package %q is the firmwareId or softwareId of a device or a profile: change that first", old.Title)
	const usesIt = " = ? AND ? IN (firmware_id, software_id)"
	return cmp.Or(
		c.refuseIf(refusal, "device_profile", "id"+usesIt, old.ProfileID, old.ID),
		c.refuseIf(refusal, "device", "device_profile_id"+usesIt, old.ProfileID, old.ID),
	)
}

// checkPackages checks the firmwareId and softwareId of a profile or of one of its devices.
func (s *Service) checkPackages(c *change, profile *Profile, firmware, software uuid.UUID) error {
	return cmp.Or(s.checkPackage(c, profile, "firmwareId", Firmware, firmware), s.checkPackage(c, profile, "softwareId", Software, software))
}

func (s *Service) checkPackage(c *change, profile *Profile, field, packageType string, id uuid.UUID) error {
	if id == uuid.Nil {
		return nil
	}
	switch found, err := s.OTAPackages.referent(c, profile.TenantID, field, id); {
	case err != nil:
		return err
	case found.Type != packageType:
		return model.Invalidf("%s must be a package of type %s", field, packageType)
	case found.ProfileID != profile.ID:
		return model.Invalidf("%s is a package for another device profile than %q", field, profile.Name)
	case !found.hasData():
		return model.Invalidf("%s is a package without data: upload its file first", field)
	}
	return nil
}
