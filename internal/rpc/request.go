package rpc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

const (
	defaultTimeout = 10_000 // milliseconds, as are the next two
	minTimeout     = 5_000
	maxTimeout     = 100 * 365 * 24 * 3600 * 1000
	maxRetries     = 5

	maxMethodLength = 255
	maxJSONBytes    = 64 << 10
	maxReplyBytes   = 1 << 20

	maxCallsOfDevice = 1_000
	maxCallsOfTenant = 100_000
	maxBytesOfTenant = 32 << 20
)

// Request is a call as a user asks for it.
type Request struct {
	Method         string          `json:"method" required:"true"`
	Params         json.RawMessage `json:"params" doc:"Any JSON."`
	Timeout        *int64          `json:"timeout" doc:"Milliseconds. Default 10000, and raised to at least 5000."`
	ExpirationTime *int64          `json:"expirationTime" doc:"Unix milliseconds. Overrides the timeout."`
	Persistent     bool            `json:"persistent" doc:"Store the call, and answer at once with its id."`
	Retries        *int            `json:"retries" doc:"How often a call that is not acknowledged is sent again. Default, and at most, 5."`
	AdditionalInfo json.RawMessage `json:"additionalInfo" doc:"Kept with a persistent call. The device does not get it."`
	ID             uuid.UUID       `json:"requestUUID" doc:"Becomes the id of a persistent call."`
	OneWay         bool            `json:"-"`
}

// screen is passed by every call before it is stored or sent, whoever makes it: a user, the
// outbox or Millrace itself. It gives the call as the device is to get it, or refuses it.
func screen(call model.RPC) (model.RPC, error) {
	if err := checkMethod(call.Method); err != nil {
		return call, err
	}
	params, err := compact("params", call.Params)
	call.Params = json.RawMessage(cmp.Or(params, "null"))
	return call, err
}

func checkMethod(method string) error {
	if strings.TrimSpace(method) == "" || !db.Storable(method) || utf8.RuneCountInString(method) > maxMethodLength {
		return model.Invalidf("method is required, and must be text of at most %d characters, without NUL", maxMethodLength)
	}
	return nil
}

// compact keeps the order of members and the spelling of numbers.
func compact(field string, document json.RawMessage) (string, error) {
	var compacted bytes.Buffer
	if len(document) > 0 && (!utf8.Valid(document) || json.Compact(&compacted, document) != nil) {
		return "", model.Invalidf("%s must be JSON in UTF-8", field)
	}
	if compacted.Len() > maxJSONBytes {
		return "", model.Invalidf("%s has %d bytes, and may have %d", field, compacted.Len(), maxJSONBytes)
	}
	return compacted.String(), nil
}

// record makes the call, still without its number.
func (r Request) record(device *model.Device) (Record, error) {
	call, err := screen(model.RPC{DeviceID: device.ID, DeviceName: device.Name, Method: r.Method, Params: r.Params})
	if err != nil {
		return Record{}, err
	}
	id, now := model.NewID()
	record := Record{
		ID: cmp.Or(r.ID, id), CreatedTime: now, TenantID: device.TenantID, DeviceID: device.ID,
		OneWay: r.OneWay, Method: call.Method, Params: string(call.Params), Status: Queued,
		ExpirationTime: valueOr(r.ExpirationTime, now+min(max(valueOr(r.Timeout, defaultTimeout), minTimeout), maxTimeout)),
		Retries:        min(valueOr(r.Retries, maxRetries), maxRetries),
	}
	if record.Retries < 0 {
		return Record{}, model.Invalidf("retries must be 0 or more")
	}
	if record.ExpirationTime <= now {
		record.enter(Expired, "")
	}
	record.AdditionalInfo, err = compact("additionalInfo", r.AdditionalInfo)
	return record, err
}

func valueOr[T any](given *T, otherwise T) T {
	if given == nil {
		return otherwise
	}
	return *given
}

// remaining is the time until the call expires.
func (r *Record) remaining() time.Duration {
	return time.Duration(min(r.ExpirationTime-time.Now().UnixMilli(), maxTimeout)) * time.Millisecond
}

// load is what a tenant's pending calls take of memory.
type load struct{ calls, bytes int }

func (r *Record) size() int { return len(r.Params) + len(r.AdditionalInfo) }

// weigh adds a call to its tenant's load, or with a sign of -1 takes it off.
func (s *Service) weigh(r *Record, sign int) {
	was := s.loads[r.TenantID]
	s.loads[r.TenantID] = load{was.calls + sign, was.bytes + sign*r.size()}
	if was.calls+sign == 0 {
		delete(s.loads, r.TenantID)
	}
}

// checkRoom is called with mu held.
func (s *Service) checkRoom(r *Record) error {
	switch l, tenant := s.lines[r.DeviceID], s.loads[r.TenantID]; {
	case s.stopped:
		return errStopped
	case l != nil && len(l.calls) >= maxCallsOfDevice:
		return tooMany("the device has %d pending calls: wait, or delete some", maxCallsOfDevice)
	case tenant.calls >= maxCallsOfTenant || tenant.bytes+r.size() > maxBytesOfTenant:
		return tooMany("a tenant may have %d pending calls, of %d MiB in all: wait, or delete some", maxCallsOfTenant, maxBytesOfTenant>>20)
	case s.recorder.behind():
		return tooMany("the database is %d changes behind: try again later", maxBacklog)
	}
	return nil
}

func tooMany(format string, args ...any) error {
	return &model.CallerError{Kind: entity.ErrTooManyRequests, Message: "Too many calls: " + fmt.Sprintf(format, args...)}
}
