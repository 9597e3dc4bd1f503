package attribute

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

const upsert = `INSERT INTO attribute (tenant_id, scope, key, entity_id, ts, kind, value) VALUES (?, ?, ?, ?, ?, ?, ?)
	ON CONFLICT (entity_id, scope, key) DO UPDATE SET ts = excluded.ts, kind = excluded.kind, value = excluded.value`

var errNotWritten = errors.New("an attribute was not written")

// Put is SaveIn for Millrace's own writes: in any scope, and with no permission, audit entry or event.
// The subject must exist in tx. After a model.ErrInvalid nothing has been written, so tx can go on.
func (s *Service) Put(tx *db.Tx, subject auth.Subject, scope model.Scope, values []model.Datum) error {
	if err := s.check(scope, values); err != nil || len(values) == 0 {
		return err
	}
	values = settle(values, time.Now().UnixMilli())
	if err := s.checkRoom(tx, subject, scope, values); err != nil {
		return err
	}
	tenant, entity := subject.TenantID.String(), subject.ID.String()
	for _, datum := range values {
		err := tx.RunOnOne(errNotWritten, upsert, tenant, string(scope), datum.Key, entity, datum.Ts, int64(datum.Value.Kind()), []byte(datum.Value.String()))
		if err != nil {
			return fmt.Errorf("write an attribute of %s: %w", entity, err)
		}
	}
	s.tell(tx, subject, live.Update{Scope: scope, Values: values})
	return nil
}

// Remove is Delete for Millrace's own writes.
func (s *Service) Remove(tx *db.Tx, subject auth.Subject, scope model.Scope, keys []string) error {
	if err := CheckScope(scope); err != nil {
		return err
	}
	var deleted []string
	for batch := range slices.Chunk(possibleKeys(keys), batchSize) {
		var held []string
		err := tx.Raw("DELETE FROM attribute WHERE entity_id = ? AND scope = ? AND key IN ? RETURNING key", subject.ID, scope, batch).Scan(&held).Error
		if err != nil {
			return fmt.Errorf("delete attributes of %s: %w", subject.ID, err)
		}
		deleted = append(deleted, held...)
	}
	if len(deleted) > 0 {
		slices.Sort(deleted)
		s.tell(tx, subject, live.Update{Scope: scope, Deleted: deleted})
	}
	return nil
}

// tell passes a change on after the commit: to the columns first, so that a subscriber finds them current.
func (s *Service) tell(tx *db.Tx, subject auth.Subject, update live.Update) {
	update.Topic = live.Topic{Kind: live.Attributes, ID: subject.ID}
	tx.AfterCommit(func() {
		s.columns.apply(subject.TenantID, update)
		s.sources.Live.Publish(update)
	})
}

// settle gives the last value of each key, sorted, dated, and detached from the caller's buffers.
func settle(values []model.Datum, now int64) []model.Datum {
	settled := make([]model.Datum, 0, len(values))
	for _, datum := range slices.Backward(values) {
		settled = append(settled, model.Datum{Key: strings.Clone(datum.Key), Ts: cmp.Or(datum.Ts, now), Value: datum.Value.Clone()})
	}
	slices.SortStableFunc(settled, byKey)
	return slices.CompactFunc(settled, func(a, b model.Datum) bool { return a.Key == b.Key })
}

func (s *Service) check(scope model.Scope, values []model.Datum) error {
	if len(values) > s.sources.Limits.KeysPerDevice {
		return s.tooManyKeys(scope)
	}
	for _, datum := range values {
		if err := s.checkDatum(datum); err != nil {
			return err
		}
	}
	return CheckScope(scope)
}

func (s *Service) checkDatum(datum model.Datum) error {
	switch key, limits := datum.Key, s.sources.Limits; {
	case strings.TrimSpace(key) == "":
		return model.Invalidf("an attribute's key is blank")
	case len(key) > limits.KeyBytes:
		return model.Invalidf("the key %.40q is over the limit of %d bytes", key, limits.KeyBytes)
	case !db.Storable(key):
		return model.Invalidf("the key %.40q holds NUL or is not valid UTF-8", key)
	case datum.Value.Kind() == model.KindNone:
		return model.Invalidf("%.40q has no value: delete the attribute instead", key)
	case len(datum.Value.String()) > limits.ReportBytes:
		return model.Invalidf("the value of %.40q is over the limit of %d bytes", key, limits.ReportBytes)
	default:
		return nil
	}
}

// checkRoom counts all of a scope's keys only when some are new, so that changing one of many stays cheap.
// Each scope has its own room: a device cannot crowd out its administrator.
func (s *Service) checkRoom(tx *db.Tx, subject auth.Subject, scope model.Scope, values []model.Datum) error {
	added, count := int64(len(values)), int64(0)
	for batch := range slices.Chunk(keysOf(values), batchSize) {
		if err := inScope(tx.DB, subject.ID, scope).Where("key IN ?", batch).Count(&count).Error; err != nil {
			return fmt.Errorf("look for attributes of %s: %w", subject.ID, err)
		}
		added -= count
	}
	if added == 0 {
		return nil
	}
	room, err := s.room(tx.DB, subject.ID, scope)
	if err == nil && added > room {
		return s.tooManyKeys(scope)
	}
	return err
}

// room is how many more keys a scope can take.
func (s *Service) room(handle *gorm.DB, entity uuid.UUID, scope model.Scope) (int64, error) {
	var count int64
	if err := inScope(handle, entity, scope).Count(&count).Error; err != nil {
		return 0, fmt.Errorf("count the attributes of %s: %w", entity, err)
	}
	return int64(s.sources.Limits.KeysPerDevice) - count, nil
}

func (s *Service) tooManyKeys(scope model.Scope) error {
	return model.Invalidf("an entity may have %d attributes in %.40s: delete some first", s.sources.Limits.KeysPerDevice, scope)
}

func keysOf(values []model.Datum) []string {
	keys := make([]string, len(values))
	for i, datum := range values {
		keys[i] = datum.Key
	}
	return keys
}
