package rpc

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/internal/model"
)

// The number tells the call from a later one that has been given the id of a deleted one.
const updateProgress = "UPDATE rpc SET status = ?, failures = ?, response = ?, finished = ? WHERE id = ? AND device_id = ? AND number = ?"

var listing = db.Listing{Sort: map[string]string{"createdTime": "number", "expirationTime": "expiration_time"}, Search: []string{"method"}}

// insert stores a new call, and has it sent once tx commits.
func (s *Service) insert(tx *db.Tx, record Record) (err error) {
	var devices int64 // the directory does not know yet what tx itself has deleted
	if err := tx.Table("device").Where("id = ? AND tenant_id = ?", record.DeviceID, record.TenantID).Count(&devices).Error; err != nil {
		return fmt.Errorf("look for device %s: %w", record.DeviceID, err)
	}
	if devices == 0 {
		return errDeviceGone
	}
	if record.Number, err = s.numbers.takeIn(tx, record.DeviceID); err != nil {
		return err
	}
	if err := tx.Create(&record).Error; errors.Is(err, gorm.ErrDuplicatedKey) {
		return model.Invalidf("requestUUID %s is the id of an earlier call: send a new one, or none", record.ID)
	} else if err != nil {
		return fmt.Errorf("store a call to device %s: %w", record.DeviceID, err)
	}
	if !record.Finished {
		tx.AfterCommit(func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.enqueue(&call{Record: record, persistent: true})
		})
	}
	return s.emit(tx, record)
}

// saveProgress does nothing for a call that has been deleted.
func (s *Service) saveProgress(tx *db.Tx, r Record) error {
	changed, err := tx.Run(updateProgress, string(r.Status), int64(r.Failures), r.Response, r.Finished, r.ID.String(), r.DeviceID.String(), r.Number)
	if err != nil {
		return fmt.Errorf("update call %s: %w", r.ID, err)
	}
	if changed == 0 {
		return nil
	}
	return s.emit(tx, r)
}

func (s *Service) emit(tx *db.Tx, r Record) error {
	device := s.sources.Entities.Directory.Device(r.DeviceID)
	if device == nil {
		return nil
	}
	return event.Emit(tx, eventOf(device, "RPC_"+string(r.Status), map[string]string{}), r.JSON())
}

func eventOf(device *model.Device, eventType string, metadata map[string]string) event.Event {
	return event.Event{
		Type: eventType, TenantID: device.TenantID, CustomerID: device.CustomerID,
		OriginatorType: auth.TypeDevice, OriginatorID: device.ID, LaneKey: device.LaneKey, Metadata: metadata,
	}
}

// resume puts the pending calls back in their lines.
func (s *Service) resume(ctx context.Context) error {
	var pending []Record
	if err := s.sources.DB.Read(ctx).Where("NOT finished").Order("number").Find(&pending).Error; err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, record := range pending {
		c := &call{Record: record, persistent: true}
		s.enqueue(c)
		switch {
		case s.expireIfDue(c):
		case c.Status == Sent:
			s.countFailure(c, errors.New("the server stopped"))
		case c.Status == Delivered:
			s.awaitResponse(c)
		}
	}
	return nil
}

// Get reads a persistent call. Whoever may call a device may read its calls.
func (s *Service) Get(ctx context.Context, caller auth.Caller, id uuid.UUID) (Record, error) {
	return s.load(s.sources.DB.Read(ctx), caller, auth.Write, id)
}

// load checks op against the call's device.
func (s *Service) load(handle *gorm.DB, caller auth.Caller, op auth.Operation, id uuid.UUID) (record Record, _ error) {
	if err := handle.Where("id = ?", id).Take(&record).Error; errors.Is(err, gorm.ErrRecordNotFound) {
		return Record{}, model.NotFoundf("RPC with id [%s] is not found", id)
	} else if err != nil {
		return Record{}, fmt.Errorf("read call %s: %w", id, err)
	}
	if _, err := s.sources.Entities.DeviceFor(caller, op, record.DeviceID); err != nil {
		return Record{}, err
	}
	return record, nil
}

// List reads a page of a device's persistent calls, of any status if that is empty, and by default oldest first.
func (s *Service) List(ctx context.Context, caller auth.Caller, device uuid.UUID, status Status, link db.PageLink) (db.Page[Record], error) {
	if _, err := s.sources.Entities.DeviceFor(caller, auth.Write, device); err != nil {
		return db.Page[Record]{}, err
	}
	if status != "" && !slices.Contains(statuses, status) {
		return db.Page[Record]{}, model.Invalidf("rpcStatus %.64q is not one of %s", status, statuses)
	}
	if link.SortProperty == "" {
		link.SortProperty = "createdTime"
	}
	return db.Paginate[Record](s.sources.DB.Read(ctx).Where("device_id = ?", device).Where(&Record{Status: status}), link, listing)
}

// Delete removes a persistent call, and withdraws it if it is pending.
func (s *Service) Delete(ctx context.Context, caller auth.Caller, id uuid.UUID) error {
	return s.sources.DB.Write(ctx, func(tx *db.Tx) error {
		record, err := s.load(tx.DB, caller, auth.Delete, id)
		if err != nil {
			return err
		}
		if _, err := tx.Run("DELETE FROM rpc WHERE id = ?", id.String()); err != nil {
			return fmt.Errorf("delete call %s: %w", id, err)
		}
		tx.AfterCommit(func() {
			s.update(record.DeviceID, func() {
				if c := s.find(record.DeviceID, func(c *call) bool { return c.Number == record.Number }); c != nil {
					s.withdraw(c, nil)
				}
			})
		})
		record.Status = deleted
		return s.emit(tx, record)
	})
}
