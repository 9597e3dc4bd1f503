package activity

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/internal/model"
)

const (
	keyActive  = "active"
	keyTimeout = "inactivityTimeout"

	connectEvent    = "CONNECT_EVENT"
	disconnectEvent = "DISCONNECT_EVENT"
	activityEvent   = "ACTIVITY_EVENT"
	inactivityEvent = "INACTIVITY_EVENT"
)

// timeFields are the attributes that hold a time, by key.
var timeFields = map[string]func(*state) *int64{
	"lastActivityTime":    func(s *state) *int64 { return &s.lastActivity },
	"lastConnectTime":     func(s *state) *int64 { return &s.connected },
	"lastDisconnectTime":  func(s *state) *int64 { return &s.disconnected },
	"inactivityAlarmTime": func(s *state) *int64 { return &s.lastAlarm },
}

var errNoDevice = errors.New("the device does not exist")

// step takes a device from one stored state to the next.
type step struct {
	device, tenant uuid.UUID
	from, to       state
	timeout        int64
}

// write stores, in one transaction, what has happened to devices by now.
func (s *Service) write(ctx context.Context, devices []uuid.UUID) error {
	now := s.now()
	var changes []db.Change
	for _, device := range devices {
		s.fleet.with(device, func(r *record) {
			if !r.judgeable() {
				return
			}
			if next := (step{r.id, r.tenant.id, r.stored, r.next(now, &s.vigil), r.timeout()}); next.to != next.from {
				changes = append(changes, func(tx *db.Tx) error { return s.take(tx, next) })
			}
		})
	}
	if len(changes) == 0 {
		return nil
	}
	return s.sources.DB.WriteBehind(ctx, db.Together(changes))
}

func (r *record) next(now int64, v *vigil) state {
	next := r.stored
	next.link, next.lastActivity = r.link, r.seen
	if r.revived(now) {
		next.active = true
	} else if r.fellSilent(v) {
		next.active, next.lastAlarm = false, max(now, r.stored.lastAlarm+1)
	}
	return next
}

func (s *Service) take(tx *db.Tx, next step) error {
	// Deletions and moves commit alone, so within a transaction the directory is current.
	device := s.sources.Entities.Directory.Device(next.device)
	if device == nil || device.TenantID != next.tenant {
		return nil
	}
	tx.AfterCommit(func() { s.fleet.with(next.device, func(r *record) { r.stored = next.to }) })
	// A device with no room for more attributes still gets its events.
	err := s.sources.Attributes.Put(tx, auth.DeviceSubject(device), model.ServerScope, next.attributes())
	if err != nil && !errors.Is(err, model.ErrInvalid) {
		return err
	}
	if next.to.active != next.from.active {
		if err := tx.RunOnOne(errNoDevice, "UPDATE device SET active = ? WHERE id = ?", next.to.active, device.ID.String()); err != nil {
			return fmt.Errorf("write whether %s is active: %w", device.ID, err)
		}
	}
	for _, eventType := range next.events() {
		if err := event.Emit(tx, s.eventOf(device, eventType), next.body(eventType)); err != nil {
			return err
		}
	}
	return nil
}

func (s step) alarmed() bool { return s.to.lastAlarm != s.from.lastAlarm }

func (s step) attributes() (values []model.Datum) {
	for key, field := range timeFields {
		if at := *field(&s.to); at != *field(&s.from) {
			values = append(values, model.Datum{Key: key, Value: model.Int(at)})
		}
	}
	if s.to.active != s.from.active || s.alarmed() {
		values = append(values, model.Datum{Key: keyActive, Value: model.Bool(s.to.active)})
	}
	return values
}

// events lets connections and disconnections alternate. Of many within one step, one pair at most is told.
func (s step) events() (types []string) {
	flapped := s.to.turns != s.from.turns
	if flapped && s.from.up() {
		types = append(types, disconnectEvent)
	}
	if flapped && (s.to.up() || !s.from.up()) {
		types = append(types, connectEvent)
	}
	if s.to.active && !s.from.active {
		types = append(types, activityEvent)
	}
	if flapped && !s.to.up() && !s.from.up() {
		types = append(types, disconnectEvent)
	}
	if s.alarmed() {
		types = append(types, inactivityEvent)
	}
	return types
}

func (s *Service) eventOf(device *model.Device, eventType string) event.Event {
	metadata := map[string]string{"deviceName": device.Name, "deviceLabel": device.Label, "scope": string(model.ServerScope)}
	if profile := s.sources.Entities.Directory.Profile(device.ProfileID); profile != nil {
		metadata["deviceType"] = profile.Name
	}
	return event.Event{
		Type: eventType, TenantID: device.TenantID, CustomerID: device.CustomerID,
		OriginatorType: auth.TypeDevice, OriginatorID: device.ID, LaneKey: device.LaneKey, Metadata: metadata,
	}
}

// body is ThingsBoard's DeviceState.
type body struct {
	Active                  *bool `json:"active,omitempty"`
	LastConnectTime         int64 `json:"lastConnectTime"`
	LastActivityTime        int64 `json:"lastActivityTime"`
	LastDisconnectTime      int64 `json:"lastDisconnectTime"`
	LastInactivityAlarmTime int64 `json:"lastInactivityAlarmTime"`
	InactivityTimeout       int64 `json:"inactivityTimeout"`
}

func (s step) body(eventType string) body {
	b := body{&s.to.active, s.to.connected, s.to.lastActivity, s.to.disconnected, s.to.lastAlarm, s.timeout}
	if eventType == connectEvent {
		b.Active = nil
	}
	return b
}
