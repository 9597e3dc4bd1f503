package rpc

import (
	"context"
	"fmt"
	"math"
	"sync"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
)

const (
	// blockSize is how many numbers a device may use beyond the last that is on disk.
	blockSize = 1000

	savePosition = `INSERT INTO rpc_counter (device_id, position) VALUES (?, ?)
		ON CONFLICT (device_id) DO UPDATE SET position = excluded.position`
	saveMargin = "UPDATE rpc_margin SET margin = ?"
)

// numbers counts each device's calls, those of the outbox included, and never gives a number twice.
//
// On disk, no number of a device is above its position plus a margin that all devices share. A start widens
// the margin by blockSize, which reserves a block for every device in one write, and each position that is saved
// moves that device's block on. An orderly stop takes the widening back, so only a crash leaves a gap.
type numbers struct {
	database db.DB
	// margin is the one from before this start.
	margin int64

	mu       sync.Mutex
	reserved int64 // blockSize, and 0 after release
	counters map[uuid.UUID]counter
}

// counter has a device's newest position, and the one on disk.
type counter struct{ taken, saved int64 }

func openNumbers(ctx context.Context, database db.DB) (*numbers, error) {
	n := &numbers{database: database, reserved: blockSize, counters: map[uuid.UUID]counter{}}
	if err := database.Read(ctx).Raw("SELECT margin FROM rpc_margin").Scan(&n.margin).Error; err != nil {
		return nil, err
	}
	var rows []struct {
		DeviceID uuid.UUID
		Position int64
	}
	if err := database.Read(ctx).Table("rpc_counter").Find(&rows).Error; err != nil {
		return nil, err
	}
	for _, row := range rows {
		n.counters[row.DeviceID] = counter{row.Position, row.Position}
	}
	return n, database.Write(ctx, func(tx *db.Tx) error { return tx.Exec(saveMargin, n.margin+blockSize).Error })
}

func (n *numbers) next(device uuid.UUID) (number int64, reserved bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	c := n.counters[device]
	c.taken++
	n.counters[device] = c
	return n.margin + c.taken, c.taken <= c.saved+n.reserved
}

// take waits for the database only if the device has used up its block. The caller has save called in time.
func (n *numbers) take(ctx context.Context, device uuid.UUID) (int64, error) {
	number, reserved := n.next(device)
	if reserved {
		return number, nil
	}
	return number, n.database.Write(ctx, func(tx *db.Tx) error { return n.save(tx, device) })
}

// takeIn leaves a gap if tx is rolled back.
func (n *numbers) takeIn(tx *db.Tx, device uuid.UUID) (int64, error) {
	number, _ := n.next(device)
	return number, n.save(tx, device)
}

func (n *numbers) save(tx *db.Tx, device uuid.UUID) error {
	n.mu.Lock()
	now := n.counters[device]
	n.mu.Unlock()
	if now.taken == now.saved {
		return nil
	}
	if _, err := tx.Run(savePosition, device.String(), now.taken); err != nil {
		return fmt.Errorf("save the request ids of device %s: %w", device, err)
	}
	tx.AfterCommit(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if c, counted := n.counters[device]; counted {
			n.counters[device] = counter{c.taken, now.taken}
		}
	})
	return nil
}

func (n *numbers) forget(tx *db.Tx, device uuid.UUID) error {
	if _, err := tx.Run("DELETE FROM rpc_counter WHERE device_id = ?", device.String()); err != nil {
		return fmt.Errorf("delete the request ids of device %s: %w", device, err)
	}
	tx.AfterCommit(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.counters, device)
	})
	return nil
}

// release gives back what is left of the blocks. From then on each number is saved before it is used.
func (n *numbers) release(tx *db.Tx) error {
	var unsaved []uuid.UUID
	n.mu.Lock()
	n.reserved = 0
	for device, c := range n.counters {
		if c.taken != c.saved {
			unsaved = append(unsaved, device)
		}
	}
	n.mu.Unlock()
	for _, device := range unsaved {
		if err := n.save(tx, device); err != nil {
			return err
		}
	}
	return tx.Exec(saveMargin, n.margin).Error
}

// requestIDOf wraps from the largest id that a device can take to 1.
func requestIDOf(number int64) int32 { return int32((number-1)%math.MaxInt32 + 1) }

func (r *Record) requestID() int32 { return requestIDOf(r.Number) }

// NextRequestID is the outbox.Counter of RPC commands, which so share their ids with all other calls.
func (s *Service) NextRequestID(tx *db.Tx, device uuid.UUID) (int32, error) {
	number, err := s.numbers.takeIn(tx, device)
	return requestIDOf(number), err
}
