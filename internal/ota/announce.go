package ota

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/readings"
)

// announce brings a batch of devices up to date, and commits crossOff with their attributes.
// Telemetry is outside SQL, so it goes first: after a crash the same points are written again.
func (s *Service) announce(ctx context.Context, due batch, crossOff db.Change) error {
	planned, err := readNews(s.sources.DB.Read(ctx), due)
	if err != nil {
		return err
	}
	packages, err := readPackages(s.sources.DB.Read(ctx), planned)
	if err != nil {
		return err
	}
	if err := s.writeTargets(ctx, planned, packages); err != nil {
		return err
	}
	return s.sources.DB.WriteBehind(ctx, func(tx *db.Tx) error {
		current, err := readNews(tx.DB, due)
		if err != nil {
			return err
		}
		for _, n := range current {
			// What has changed since the plan has been queued again.
			if !slices.ContainsFunc(planned, n.equals) {
				continue
			}
			if err := passOverIfInvalid(n.device, s.tell(tx, n, packages[n.packageID])); err != nil {
				return err
			}
		}
		return crossOff(tx)
	})
}

func (n news) equals(other news) bool {
	return n.device.ID == other.device.ID && n.kind == other.kind && n.packageID == other.packageID
}

func readPackages(handle *gorm.DB, planned []news) (map[uuid.UUID]*entity.OTAPackage, error) {
	ids := make([]uuid.UUID, len(planned))
	for i, n := range planned {
		ids[i] = n.packageID
	}
	var found []*entity.OTAPackage
	if err := handle.Omit("additional_info").Where("id IN ?", ids).Find(&found).Error; err != nil {
		return nil, fmt.Errorf("read OTA packages: %w", err)
	}
	packages := map[uuid.UUID]*entity.OTAPackage{}
	for _, p := range found {
		packages[p.ID] = p
	}
	return packages, nil
}

func (s *Service) writeTargets(ctx context.Context, planned []news, packages map[uuid.UUID]*entity.OTAPackage) error {
	byTenant := map[uuid.UUID][]readings.Row{}
	for _, n := range planned {
		if target := packages[n.packageID]; target != nil {
			byTenant[n.device.TenantID] = append(byTenant[n.device.TenantID], readings.Row{Subject: n.device, Readings: n.readings(target)})
		}
	}
	for _, rows := range byTenant {
		if err := s.writeRows(ctx, rows); err != nil {
			return err
		}
	}
	return nil
}

// writeRows takes those of one tenant. If they are refused together, it tries each alone.
func (s *Service) writeRows(ctx context.Context, rows []readings.Row) error {
	err := s.sources.Readings.Import(ctx, auth.Internal(rows[0].Subject.TenantID), rows)
	if len(rows) == 1 || !errors.Is(err, model.ErrInvalid) {
		return passOverIfInvalid(rows[0].Subject, err)
	}
	for one := range slices.Chunk(rows, 1) {
		if err := s.writeRows(ctx, one); err != nil {
			return err
		}
	}
	return nil
}

// passOverIfInvalid keeps a device that has no room for more keys from stopping the fleet's roll-out.
func passOverIfInvalid(device auth.Subject, err error) error {
	if !errors.Is(err, model.ErrInvalid) {
		return err
	}
	slog.Warn("a device cannot take the keys of its OTA package", "device", device.Name, "error", err)
	return nil
}

// tell puts all values in one update, since clients start to download on seeing the title and read the size beside it.
func (s *Service) tell(tx *db.Tx, n news, target *entity.OTAPackage) error {
	values, unused := n.attributes(target)
	if err := s.sources.Attributes.Remove(tx, n.device, model.SharedScope, unused); err != nil {
		return err
	}
	if err := s.sources.Attributes.Put(tx, n.device, model.SharedScope, values); err != nil {
		return err
	}
	_, err := tx.Run(`INSERT INTO ota_announced (device_id, type, package_id, assigned_at) VALUES (?, ?, ?, ?)
		ON CONFLICT (device_id, type) DO UPDATE SET package_id = excluded.package_id, assigned_at = excluded.assigned_at`,
		n.device.ID.String(), string(n.kind), n.packageID.String(), n.assignedAt)
	return err
}
