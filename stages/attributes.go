package stages

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/attribute"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
)

const noValidAttribute = "no_valid_attribute"

// AttributeStore is what n5 needs of attribute.Service.
type AttributeStore interface {
	Prepare(ctx context.Context, upload attribute.Upload) (db.Change, []attribute.Refusal, error)
}

// storeAttributes adds the batch's client attributes to its commit, a device at a time.
func (s *WriteLatest) storeAttributes(ctx context.Context, batch *Batch) error {
	byDevice := map[uuid.UUID][]*report.Report{}
	for _, r := range batch.Reports {
		if len(r.Attributes) > 0 {
			byDevice[r.Device.ID] = append(byDevice[r.Device.ID], r)
		}
	}
	var changes []db.Change
	for device, reports := range byDevice {
		change, refusals, err := s.Attributes.Prepare(ctx, attribute.Upload{Device: device, Values: attributesOf(reports), Replayed: s.Replay})
		if err != nil {
			return fmt.Errorf("store client attributes: %w", err)
		}
		if noteRefusals(reports, refusals); change != nil {
			changes = append(changes, change)
		}
	}
	batch.Changes = append(batch.Changes, changes...)
	return nil
}

func attributesOf(reports []*report.Report) (values []model.Datum) {
	for _, r := range reports {
		for _, sent := range r.Attributes {
			values = append(values, model.Datum{Key: sent.Key, Ts: r.Raw.Trace.Arrived / int64(time.Millisecond), Value: sent.Value})
		}
	}
	return values
}

// noteRefusals counts through the reports' values as attributesOf does.
func noteRefusals(reports []*report.Report, refusals []attribute.Refusal) {
	index := -1
	for _, r := range reports {
		r.Attributes = keep(r, r.Attributes, noValidAttribute, func(sent *model.Reading) bool {
			if index++; len(refusals) == 0 || refusals[0].Index != index {
				return true
			}
			r.Note("%q not stored: %v", sent.Key, refusals[0].Reason)
			refusals = refusals[1:]
			return false
		})
	}
}
