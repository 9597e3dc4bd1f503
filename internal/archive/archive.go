// Package archive is the contract of the store of raw reports. Backends are
// in its subpackages, and each passes archivetest.
package archive

import (
	"context"
	"iter"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/report"
)

// Store keeps raw reports for good. Methods may run concurrently, but only one
// Append at a time for a lane.
type Store interface {
	// Append stores reports of one lane, which come in rising order. When it
	// returns nil they are on disk. Reports that an earlier call stored, even
	// one that was interrupted, are not stored again.
	Append(ctx context.Context, lane uint16, reports iter.Seq2[report.Raw, error]) error
	// Scan yields the matching reports in order of trace id. An error ends it.
	Scan(ctx context.Context, filter Filter) iter.Seq2[report.Raw, error]
	Close() error
}

// Filter selects raw reports. A zero field selects all.
type Filter struct {
	// From and To bound the arrival time, in Unix nanoseconds: From <= t < To.
	From, To int64
	Tenant   uuid.UUID
	// A report matches if it has this Code or one of these Devices.
	Code    string
	Devices []uuid.UUID
	// Lanes spares a search for known trace ids the reading of other lanes.
	Lanes []uint16
}

// HasLane tells whether a lane's reports can match.
func (f *Filter) HasLane(lane uint16) bool {
	return len(f.Lanes) == 0 || slices.Contains(f.Lanes, lane)
}

// Matches applies the filter to one report.
func (f *Filter) Matches(raw *report.Raw) bool {
	switch {
	case raw.Trace.Arrived < f.From, f.To != 0 && raw.Trace.Arrived >= f.To:
		return false
	case f.Tenant != uuid.Nil && raw.Tenant != f.Tenant, !f.HasLane(raw.Trace.Lane):
		return false
	case f.Code == "" && len(f.Devices) == 0:
		return true
	default:
		return f.Code != "" && raw.Code == f.Code || slices.Contains(f.Devices, raw.Device)
	}
}
