package model

import (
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
	// LastGateway is the gateway that has last connected the device, or uuid.Nil.
	LastGateway uuid.UUID
	Gateway     bool
	// OverwritesActivity lets a gateway's activity count for the devices behind it.
	OverwritesActivity bool
	// LaneKey is fixed at creation, so that a rename keeps the device's reports in order.
	LaneKey uint32
}

// FoldCode gives the form in which device codes that differ only in letter
// case or surrounding space are equal.
func FoldCode(code string) string { return strings.ToLower(strings.TrimSpace(code)) }

// LaneKey hashes a device's tenant and first name. The result is stored.
func LaneKey(tenant uuid.UUID, name string) uint32 {
	return uint32(xxhash.Sum64(tenant[:]) ^ xxhash.Sum64String(FoldCode(name)))
}
