package activity

import (
	"time"

	"github.com/google/uuid"
)

// LastSeen gives the time of a device's latest activity in Unix nanoseconds, or 0.
func (s *Service) LastSeen(device uuid.UUID) (unixNanos int64) {
	s.fleet.with(device, func(r *record) { unixNanos = r.seen * int64(time.Millisecond) })
	return unixNanos
}
