package attribute

import (
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// Upload is client attributes that one device has reported, oldest first, each dated by its arrival.
type Upload struct {
	Device uuid.UUID
	Values []model.Datum
	// Replayed marks values that come out of their turn: newer ones may be stored, even of the same millisecond.
	Replayed bool
}

// Refusal tells why the value at Index of an Upload cannot be stored.
type Refusal struct {
	Index  int
	Reason error
}

// Prepare gives the change that stores what is new in an upload, or nil if nothing is. It
// reads before the transaction, so that the refusals can be traced and a repeat never reaches the writer.
func (s *Service) Prepare(ctx context.Context, upload Upload) (db.Change, []Refusal, error) {
	news, refusals, err := s.sift(s.sources.DB.Read(ctx), upload)
	if err != nil || len(news) == 0 {
		return nil, refusals, err
	}
	upload.Values = news
	return func(tx *db.Tx) error { return s.store(tx, upload) }, refusals, nil
}

func (s *Service) store(tx *db.Tx, upload Upload) (err error) {
	// A deletion has a transaction to itself, and has left the directory before the next begins.
	device := s.sources.Entities.Directory.Device(upload.Device)
	if device == nil {
		return nil
	}
	if upload.Replayed { // the device's lane has gone on meanwhile
		if upload.Values, _, err = s.sift(tx.DB, upload); err != nil {
			return err
		}
	}
	err = s.Put(tx, auth.DeviceSubject(device), model.ClientScope, upload.Values)
	if errors.Is(err, model.ErrInvalid) {
		return nil // a replay has taken the last room meanwhile, which must not hold up the lane
	}
	return err
}

// sift gives the last value of each key that the upload changes.
func (s *Service) sift(handle *gorm.DB, upload Upload) (news []model.Datum, refusals []Refusal, err error) {
	stored, err := read(handle, upload.Device, model.ClientScope, keysOf(upload.Values))
	if err != nil {
		return nil, nil, err
	}
	current := make(map[string]model.Datum, len(stored))
	for _, datum := range stored {
		current[datum.Key] = datum
	}
	var room int64
	if slices.ContainsFunc(upload.Values, func(datum model.Datum) bool { _, held := current[datum.Key]; return !held }) {
		if room, err = s.room(handle, upload.Device, model.ClientScope); err != nil {
			return nil, nil, err
		}
	}
	changed := map[string]bool{}
	for i, datum := range upload.Values {
		held, exists := current[datum.Key]
		switch reason := s.checkDatum(datum); {
		case reason != nil:
			refusals = append(refusals, Refusal{i, reason})
		case !exists && room <= 0:
			refusals = append(refusals, Refusal{i, s.tooManyKeys(model.ClientScope)})
		case !exists:
			room--
			fallthrough
		case replaces(datum, held, upload.Replayed && !changed[datum.Key]):
			current[datum.Key], changed[datum.Key] = datum, true
		}
	}
	for key := range changed {
		news = append(news, current[key])
	}
	return news, refusals, nil
}

// replaces decides a tie in time by the order of arrival. Where that is unknown, only the
// held value itself can win, in another type: it is the same report under a new declaration.
func replaces(datum, held model.Datum, orderUnknown bool) bool {
	if datum.Ts < held.Ts || datum.Value == held.Value {
		return false
	}
	if datum.Ts > held.Ts || !orderUnknown {
		return true
	}
	number, isNumber := datum.Value.Number()
	heldNumber, heldIsNumber := held.Value.Number()
	return datum.Value.Kind() != held.Value.Kind() &&
		(datum.Value.String() == held.Value.String() || isNumber && heldIsNumber && number == heldNumber)
}
