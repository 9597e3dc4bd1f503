package readings

import (
	"context"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/telemetry"
)

// auditedReadings keeps the audit log from becoming a second history.
const auditedReadings = 1000

// Row is readings of one entity.
type Row struct {
	Subject  auth.Subject
	Readings []model.Reading
}

// Entry is the audit entry, with its event, of a caller who has written the row.
func (r Row) Entry(caller auth.Caller) audit.Entry {
	audited := r.Readings[:min(len(r.Readings), auditedReadings)]
	return caller.Did(audit.TimeseriesUpdated, r.Subject, describe(audited)).Telling(describe(r.Readings), nil)
}

// Save stores readings as history and latest values. A read that follows sees them.
func (s *Service) Save(ctx context.Context, caller auth.Caller, id model.EntityID, readings []model.Reading) error {
	return s.SaveFor(ctx, caller, id, readings, 0)
}

// SaveFor is Save for points that leave the history after life, unless that is 0.
func (s *Service) SaveFor(ctx context.Context, caller auth.Caller, id model.EntityID, readings []model.Reading, life time.Duration) error {
	subject, err := s.sources.Entities.Subject(ctx, caller, auth.Write, id)
	if err != nil {
		return err
	}
	if len(readings) == 0 {
		return model.Invalidf(`there are no readings: send some, such as {"rpm":1480}`)
	}
	row := Row{subject, readings}
	if err := s.Import(ctx, caller, []Row{row}); err != nil {
		return err
	}
	entry := row.Entry(caller)
	return s.sources.DB.Write(context.WithoutCancel(ctx), func(tx *db.Tx) error {
		if err := audit.Record(tx, entry); err != nil || life == 0 {
			return err
		}
		return scheduleExpiry(tx, subject.ID, readings, time.Now().Add(life))
	})
}

// Import stores the history of many entities in one durable write, and moves their latest values.
// It leaves no audit entry and emits no event. One row that is not allowed or not valid fails all.
func (s *Service) Import(ctx context.Context, caller auth.Caller, rows []Row) error {
	stored := make([]series.Row, len(rows))
	for i, row := range rows {
		if err := mayChange(caller, row.Subject); err != nil {
			return err
		}
		for _, reading := range row.Readings {
			if err := s.check(reading); err != nil {
				return err
			}
		}
		stored[i] = series.Row{Entity: row.Subject.ID, Readings: row.Readings, Name: row.Subject.Name}
		if device := s.sources.Entities.Directory.Device(row.Subject.ID); device != nil {
			stored[i].Label, stored[i].Profile = device.Label, s.sources.Entities.Directory.Profile(device.ProfileID)
		}
	}
	return s.sources.Telemetry.Save(ctx, stored, s.sources.Limits.KeysPerDevice)
}

func mayChange(caller auth.Caller, subject auth.Subject) error {
	if err := caller.Check(auth.Write, subject); err != nil {
		return err
	}
	if subject.Type == auth.TypeEntityView {
		return model.Invalidf("an entity view has no time series of its own: change those of the entity that it shows")
	}
	return nil
}

// CheckKey refuses a key under which nothing can be stored.
func (s *Service) CheckKey(key string) error {
	switch limit := s.sources.Limits.KeyBytes; {
	case strings.TrimSpace(key) == "":
		return model.Invalidf("a key is blank: give each reading a name")
	case len(key) > limit:
		return model.Invalidf("the key %.40q... is over the limit of %d bytes: shorten it", key, limit)
	}
	return nil
}

func (s *Service) check(reading model.Reading) error {
	if reading.Value.Kind() == model.KindNone {
		return model.Invalidf("%.40q is null: give it a value, or leave it out", reading.Key)
	}
	return s.CheckKey(reading.Key)
}

type sampleJSON struct {
	Ts     int64                  `json:"ts"`
	Values map[string]model.Value `json:"values"`
}

// describe gives readings as ThingsBoard's audit log and rule chains have them.
func describe(readings []model.Reading) any {
	var samples []sampleJSON
	for i, reading := range readings {
		if i == 0 || reading.Time != readings[i-1].Time {
			samples = append(samples, sampleJSON{telemetry.Milliseconds(reading.Time), map[string]model.Value{}})
		}
		samples[len(samples)-1].Values[reading.Key] = reading.Value
	}
	return map[string]any{"timeseries": samples}
}
