package ota

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// assignment is the packages that a device and its profile name.
type assignment struct {
	ID, TenantID                     uuid.UUID
	Name                             string
	FirmwareID, SoftwareID           uuid.UUID
	ProfileFirmware, ProfileSoftware uuid.UUID
}

func readAssignments(handle *gorm.DB, devices ...uuid.UUID) (found []assignment, _ error) {
	if err := handle.Raw(`SELECT d.id, d.tenant_id, d.name, d.firmware_id, d.software_id, p.firmware_id AS profile_firmware, p.software_id AS profile_software
		FROM device d JOIN device_profile p ON p.id = d.device_profile_id WHERE d.id IN ?`, devices).Scan(&found).Error; err != nil {
		return nil, fmt.Errorf("read the packages assigned to devices: %w", err)
	}
	return found, nil
}

// of gives the package that counts, or uuid.Nil.
func (a assignment) of(kind Kind) uuid.UUID {
	if kind == Firmware {
		return cmp.Or(a.FirmwareID, a.ProfileFirmware)
	}
	return cmp.Or(a.SoftwareID, a.ProfileSoftware)
}

// batch has the devices to look at, each with the time of the change in Unix nanoseconds.
type batch map[uuid.UUID]int64

// slot is a device's place for one kind of package.
type slot struct {
	device uuid.UUID
	kind   Kind
}

// news is a package that a device has yet to hear of.
type news struct {
	device auth.Subject
	kind   Kind
	// packageID is uuid.Nil if the device is to have none.
	packageID  uuid.UUID
	assignedAt int64
}

type announcement struct {
	DeviceID, PackageID uuid.UUID
	Type                Kind
	AssignedAt          int64
}

// readNews compares what devices are assigned with what they were last told.
func readNews(handle *gorm.DB, due batch) (found []news, _ error) {
	devices := slices.Collect(maps.Keys(due))
	assignments, err := readAssignments(handle, devices...)
	if err != nil {
		return nil, err
	}
	var announcements []announcement
	if err := handle.Table("ota_announced").Where("device_id IN ?", devices).Find(&announcements).Error; err != nil {
		return nil, fmt.Errorf("read the packages announced to devices: %w", err)
	}
	told := map[slot]announcement{}
	for _, a := range announcements {
		told[slot{a.DeviceID, a.Type}] = a
	}
	for _, a := range assignments {
		for _, kind := range []Kind{Firmware, Software} {
			if last := told[slot{a.ID, kind}]; last.PackageID != a.of(kind) {
				device := auth.Subject{Type: auth.TypeDevice, ID: a.ID, Name: a.Name, TenantID: a.TenantID}
				// Dated before the last, the news would not become the latest telemetry.
				found = append(found, news{device, kind, a.of(kind), max(due[a.ID], last.AssignedAt)})
			}
		}
	}
	return found, nil
}

// readings are dated at the assignment, however late they are written, so that a state
// which the device has reported since stays the latest. A history needs QUEUED a millisecond earlier.
func (n news) readings(target *entity.OTAPackage) []model.Reading {
	prefix, at := n.kind.prefix(), n.assignedAt
	return []model.Reading{
		{Key: prefix + "state", Time: at - int64(time.Millisecond), Value: model.String("QUEUED")},
		{Key: "target_" + prefix + "title", Time: at, Value: model.String(target.Title)},
		{Key: "target_" + prefix + "version", Time: at, Value: model.String(target.Release)},
		{Key: "target_" + prefix + "tag", Time: at, Value: model.String(target.Tag)},
		{Key: "target_" + prefix + "ts", Time: at, Value: model.Int(at / int64(time.Millisecond))},
		{Key: prefix + "state", Time: at, Value: model.String("INITIATED")},
	}
}

// attributes gives those that describe target, and the keys that it has no use for: all, if it is nil.
func (n news) attributes(target *entity.OTAPackage) (values []model.Datum, unused []string) {
	target = cmp.Or(target, &entity.OTAPackage{})
	var size model.Value
	if target.DataSize != nil {
		size = model.Int(*target.DataSize)
	}
	for key, value := range map[string]model.Value{
		"title": textValue(&target.Title), "version": textValue(&target.Release), "tag": textValue(&target.Tag), "url": textValue(target.URL),
		"checksum": textValue(target.Checksum), "checksum_algorithm": textValue(target.ChecksumAlgorithm), "size": size,
	} {
		if key = n.kind.prefix() + key; value.Kind() == model.KindNone {
			unused = append(unused, key)
		} else {
			values = append(values, model.Datum{Key: key, Value: value})
		}
	}
	return values, unused
}

func textValue(text *string) model.Value {
	if text == nil || *text == "" {
		return model.Value{}
	}
	return model.String(*text)
}
