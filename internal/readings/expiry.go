package readings

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

// rowPoints bounds a row, and with batchRows the memory of a round.
const rowPoints = 1000

// expiringPoints are points of one write that are to be deleted.
type expiringPoints struct {
	Seq      int64 `gorm:"primaryKey"`
	DueTime  int64
	EntityID uuid.UUID
	// Points has the times of each key, in Unix nanoseconds.
	Points map[string][]int64 `gorm:"serializer:json"`
}

// TableName is for GORM.
func (expiringPoints) TableName() string { return "expiring_points" }

func scheduleExpiry(tx *db.Tx, entity uuid.UUID, readings []model.Reading, due time.Time) error {
	tx.Announce(workTopic)
	for part := range slices.Chunk(readings, rowPoints) {
		row := expiringPoints{DueTime: due.UnixMilli(), EntityID: entity, Points: map[string][]int64{}}
		for _, reading := range part {
			row.Points[reading.Key] = append(row.Points[reading.Key], reading.Time)
		}
		if err := tx.Create(&row).Error; err != nil {
			return fmt.Errorf("note the time to live of points: %w", err)
		}
	}
	return nil
}

// expirePoints deletes a batch of what is due, and tells how long until more is.
func (s *Service) expirePoints(ctx context.Context) (sleep time.Duration, _ error) {
	var due []expiringPoints
	if err := s.sources.DB.Read(ctx).Where("due_time <= ?", time.Now().UnixMilli()).Order("due_time").Limit(batchRows).Find(&due).Error; err != nil {
		return 0, fmt.Errorf("list expired points: %w", err)
	}
	if len(due) == 0 {
		return s.untilNextExpiry(ctx)
	}
	byEntity, done := map[uuid.UUID][]expiringPoints{}, make([]int64, len(due))
	for i, row := range due {
		byEntity[row.EntityID], done[i] = append(byEntity[row.EntityID], row), row.Seq
	}
	for entity, rows := range byEntity {
		if err := s.sources.Telemetry.DeletePoints(ctx, entity, selectionOf(rows)); err != nil {
			return 0, err
		}
	}
	return 0, s.crossOff(ctx, "DELETE FROM expiring_points WHERE seq IN ?", done)
}

func (s *Service) untilNextExpiry(ctx context.Context) (time.Duration, error) {
	var next []int64
	if err := s.sources.DB.Read(ctx).Model(&expiringPoints{}).Order("due_time").Limit(1).Pluck("due_time", &next).Error; err != nil || len(next) == 0 {
		return longestSleep, err
	}
	return min(longestSleep, time.Until(time.UnixMilli(next[0]))), nil
}

func selectionOf(rows []expiringPoints) series.Selection {
	times := map[string][]int64{}
	for _, row := range rows {
		for key, points := range row.Points {
			times[key] = append(times[key], points...)
		}
	}
	selection := series.Selection{}
	for key, points := range times {
		slices.Sort(points)
		for _, at := range slices.Compact(points) {
			selection[key] = append(selection[key], series.Span{From: at, To: at + 1})
		}
	}
	return selection
}
