package model

import (
	"encoding/json"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/google/uuid"
)

// Device is what the pipeline knows of a device. It is never changed in
// place: an edit publishes a new one.
type Device struct {
	ID         uuid.UUID
	TenantID   uuid.UUID
	CustomerID uuid.UUID // uuid.Nil when unassigned
	ProfileID  uuid.UUID
	Name       string
	Label      string
	Gateway    bool
	// LaneKey is fixed at creation, so that a rename keeps the device's reports in order.
	LaneKey uint32
}

// Profile is what the pipeline knows of a device profile. Like Device it is
// never changed in place, so a pointer to it can key a cache.
type Profile struct {
	ID       uuid.UUID
	TenantID uuid.UUID
	Name     string
	Pipeline PipelineSettings
	// Alarms is ThingsBoard's profileData.alarms, as it was saved.
	Alarms json.RawMessage
	// Edition is when Pipeline took the place of Earlier's. Editions rise with each change to any profile's settings.
	Edition int64
	Earlier *Profile
}

// At gives the profile with the pipeline settings of an edition, or the oldest that is known. A nil profile stays nil.
func (p *Profile) At(edition int64) *Profile {
	for p != nil && p.Edition > edition && p.Earlier != nil {
		p = p.Earlier
	}
	return p
}

// FoldCode gives the form in which device codes that differ only in letter
// case or surrounding space are equal.
func FoldCode(code string) string { return strings.ToLower(strings.TrimSpace(code)) }

// LaneKey hashes a device's tenant and first name. The result is stored.
func LaneKey(tenant uuid.UUID, name string) uint32 {
	return uint32(xxhash.Sum64(tenant[:]) ^ xxhash.Sum64String(FoldCode(name)))
}
