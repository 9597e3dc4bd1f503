package logbook

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/report"
)

// Within one window a device gets one event for each cause, and a tenant so many in all. The traces have every failure.
const (
	failureWindow       = 10 * time.Minute
	maxFailuresOfTenant = 200
)

// ambiguousCode is a cause whose details name devices, which may be another customer's.
const ambiguousCode = "ambiguous_device_code"

// failure is a report that failed, less its payload.
type failure struct {
	tenant, device uuid.UUID
	trace          report.TraceID
	reason         string
}

type deviceCause struct {
	device uuid.UUID
	cause  string
}

// failures wait to be recorded.
type failures struct {
	ready chan struct{}

	mu       sync.Mutex
	waiting  []failure
	until    time.Time
	seen     map[deviceCause]bool
	ofTenant map[uuid.UUID]int
}

// NoteFailure has Run record an ERROR event, on the report's device or else on its sender. It does not wait.
func (s *Service) NoteFailure(r *report.Report) {
	device := cmp.Or(r.Raw.Device, r.Raw.Sender)
	if r.Device != nil {
		device = r.Device.ID
	}
	if s.sources.Entities.Directory.Device(device) == nil { // an outside broker is none
		return
	}
	for _, outcome := range r.Trail.Outcomes() {
		if outcome.Status == report.Failed {
			s.failures.add(failure{r.Raw.Tenant, device, r.Raw.Trace, outcome.Message}, time.Now())
			return
		}
	}
}

func (fs *failures) add(f failure, now time.Time) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if !now.Before(fs.until) {
		fs.until, fs.seen, fs.ofTenant = now.Add(failureWindow), map[deviceCause]bool{}, map[uuid.UUID]int{}
	}
	cause, _, _ := strings.Cut(f.reason, ":")
	key := deviceCause{f.device, cause}
	if fs.seen[key] || fs.ofTenant[f.tenant] == maxFailuresOfTenant {
		return
	}
	if cause == ambiguousCode {
		f.reason = cause
	}
	fs.seen[key], fs.waiting = true, append(fs.waiting, f)
	fs.ofTenant[f.tenant]++
	select {
	case fs.ready <- struct{}{}:
	default:
	}
}

func (fs *failures) take() (taken []failure) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	taken, fs.waiting = fs.waiting, nil
	return taken
}

func (s *Service) recordFailures(ctx context.Context, taken []failure) error {
	return s.sources.DB.WriteBehind(ctx, func(tx *db.Tx) error {
		for _, f := range taken {
			// A device that has been deleted or moved has left the directory before the next transaction begins.
			device := s.sources.Entities.Directory.Device(f.device)
			if device == nil || device.TenantID != f.tenant {
				continue
			}
			body := map[string]any{"server": "millrace", "method": "report", "error": f.reason, "traceId": f.trace.String()}
			if err := Record(tx, auth.DeviceSubject(device), Error, body); err != nil {
				return err
			}
		}
		return nil
	})
}
