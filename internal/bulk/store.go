package bulk

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/readings"
)

func readingsAt(moment time.Time, values []model.Datum) []model.Reading {
	list := make([]model.Reading, len(values))
	for i, datum := range values {
		list[i] = model.Reading{Key: datum.Key, Time: moment.UnixNano(), Value: datum.Value}
	}
	return list
}

// storeReadings tells done of each row by its index, with its fault if it was refused.
// A write that is refused is halved until the rows to blame stand alone.
func (s *Service) storeReadings(ctx context.Context, caller auth.Caller, rows []readings.Row, dryRun bool, done func(i int, fault error)) error {
	var store func(from, to int) error
	store = func(from, to int) error {
		err := ctx.Err()
		if err == nil && !dryRun && from < to {
			err = s.sources.Readings.Import(ctx, caller, rows[from:to])
		}
		switch {
		case err != nil && !rowFault(err):
			return err
		case err != nil && to-from > 1:
			middle := (from + to) / 2
			if err := store(from, middle); err != nil {
				return err
			}
			return store(middle, to)
		}
		for i := from; i < to; i++ {
			done(i, err)
		}
		return nil
	}
	return store(0, len(rows))
}

// record writes audit entries for what has happened, even if the caller has gone since.
func (s *Service) record(ctx context.Context, entries ...audit.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	return s.sources.DB.Write(context.WithoutCancel(ctx), func(tx *db.Tx) error {
		for _, entry := range entries {
			if err := audit.Record(tx, entry); err != nil {
				return err
			}
		}
		return nil
	})
}

// tenantOf is the subject of an audit entry about many entities at once.
func tenantOf(caller auth.Caller) auth.Subject {
	return auth.Subject{Type: auth.TypeTenant, ID: caller.TenantID, TenantID: caller.TenantID}
}
