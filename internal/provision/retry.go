package provision

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
)

// retries know the devices whose reply may have been lost: those that have not logged in since they were provisioned.
type retries struct {
	db db.DB

	mu sync.RWMutex
	// digests are of the requests that may be repeated.
	digests map[uuid.UUID]string
	// used have logged in, but still have their rows. While there are any, one goroutine is in crossOff.
	used []uuid.UUID
}

func (r *retries) load(ctx context.Context, database db.DB) error {
	var rows []struct {
		DeviceID uuid.UUID
		Digest   string
	}
	if err := database.Read(ctx).Table("provision_retry").Find(&rows).Error; err != nil {
		return fmt.Errorf("load the devices that are newly provisioned: %w", err)
	}
	r.db, r.digests = database, make(map[uuid.UUID]string, len(rows))
	for _, row := range rows {
		r.digests[row.DeviceID] = row.Digest
	}
	return nil
}

func (r *retries) allow(tx *db.Tx, device uuid.UUID, digest string) error {
	tx.AfterCommit(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.digests[device] = digest
	})
	_, err := tx.Run("INSERT INTO provision_retry (device_id, digest) VALUES (?, ?) ON CONFLICT (device_id) DO UPDATE SET digest = excluded.digest", device.String(), digest)
	return err
}

func (r *retries) allows(device uuid.UUID, digest string) bool {
	return sameDigest(r.digestOf(device), digest)
}

func (r *retries) digestOf(device uuid.UUID) string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.digests[device]
}

func (r *retries) forget(device uuid.UUID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.digests, device)
}

// Used notes that a device has logged in, after which its request cannot be repeated. It does not wait for the database.
func (s *Service) Used(device uuid.UUID) {
	r := &s.retries
	if r.digestOf(device) == "" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.digests, device)
	if r.used = append(r.used, device); len(r.used) == 1 {
		go r.crossOff()
	}
}

// crossOff deletes the rows of used devices. One that it fails on comes back at the next start, until the device's next login.
func (r *retries) crossOff() {
	for batch := r.nextUsed(0); len(batch) > 0; batch = r.nextUsed(len(batch)) {
		if err := r.db.WriteBehind(context.Background(), func(tx *db.Tx) error {
			return tx.Exec("DELETE FROM provision_retry WHERE device_id IN ?", batch).Error
		}); err != nil {
			slog.Warn("cannot note the first login of provisioned devices", "devices", len(batch), "error", err)
		}
	}
}

// nextUsed drops the first so many that are done, and gives the next batch.
func (r *retries) nextUsed(done int) []uuid.UUID {
	const batchSize = 500
	r.mu.Lock()
	defer r.mu.Unlock()
	r.used = r.used[done:]
	return r.used[:min(len(r.used), batchSize)]
}
