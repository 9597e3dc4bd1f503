package action_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/action"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/fieldbus"
	"github.com/millrace/millrace/internal/fieldbus/fieldbustest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/outbox"
	"github.com/millrace/millrace/internal/report"
)

// plant has two tenants, and a port "siren" that is declared for the first.
type plant struct {
	*action.Service
	t            *testing.T
	database     db.DB
	outbox       *outbox.Outbox
	stop         func()
	cable        *fieldbustest.Cable
	calls        chan model.RPC
	mill, quarry auth.Caller
	kiln         *model.Device
}

func newPlant(t *testing.T) *plant {
	p := &plant{
		t: t, database: dbtest.Open(t), cable: fieldbustest.NewCable(t), calls: make(chan model.RPC, 1),
		mill: auth.Internal(uuid.New()), quarry: auth.Internal(uuid.New()),
	}
	p.kiln = &model.Device{ID: uuid.New(), TenantID: p.mill.TenantID, Name: "kiln-02"}
	p.must(p.database.Write(t.Context(), func(tx *db.Tx) error {
		return tx.Exec("INSERT INTO tenant (id, created_time, version, title) VALUES (?, 1, 1, 'Mill'), (?, 2, 1, 'Quarry')",
			p.mill.TenantID, p.quarry.TenantID).Error
	}))
	p.start()
	t.Cleanup(func() { p.stop() })
	return p
}

func (p *plant) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *plant) start(tenants ...string) {
	ctx, cancel := context.WithCancel(p.t.Context())
	var running sync.WaitGroup
	ports, err := fieldbus.New([]fieldbus.PortConfig{{Name: "siren", Path: p.cable.Path, Baud: 9600, Tenants: tenants}})
	p.stop = func() { cancel(); running.Wait(); _ = ports.Close() }
	p.must(err)
	p.Service, err = action.Open(ctx, p.database, ports)
	p.must(err)
	p.outbox, err = outbox.Open(ctx, p.database, p.Senders(p), func() bool { return false })
	p.must(err)
	running.Go(func() { _ = p.outbox.Run(ctx) })
}

func (p *plant) SendRPC(_ context.Context, call model.RPC) error {
	p.calls <- call
	return nil
}

func (p *plant) save(caller auth.Caller, a action.Action) action.Action {
	p.t.Helper()
	saved, err := p.Save(p.t.Context(), caller, a)
	p.must(err)
	return saved
}

func frameOn(change model.AlarmChange, text string) action.Action {
	return action.Action{Name: "Siren", AlarmType: "Overheat", On: change, Serial: &action.Serial{Port: "siren", Text: text}}
}

func (p *plant) cause() action.Cause {
	return action.Cause{Trace: report.TraceID{Arrived: time.Now().UnixNano()}, Device: p.kiln}
}

func overheat(change model.AlarmChange) model.AlarmEvent {
	return model.AlarmEvent{Change: change, Alarm: model.Alarm{Type: "Overheat", Severity: "MAJOR"}}
}

// dispatch does what stage n7 does.
func (p *plant) dispatch(change model.AlarmChange, cause action.Cause) (notes []string) {
	commands, notes := p.Commands(overheat(change), cause)
	p.must(p.database.Write(p.t.Context(), func(tx *db.Tx) error { return p.outbox.Add(tx, commands) }))
	return notes
}

// await gives the first command that is in the state and has an error with that text.
func (p *plant) await(state outbox.State, reason string) outbox.Command {
	p.t.Helper()
	filter := outbox.Filter{TenantID: p.mill.TenantID, DeviceID: p.kiln.ID, State: state}
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		page, err := p.outbox.List(p.t.Context(), filter, db.PageLink{PageSize: 1})
		p.must(err)
		if len(page.Data) > 0 && strings.Contains(page.Data[0].Error, reason) {
			return page.Data[0]
		}
	}
	p.t.Fatalf("no command became %s with %q", state, reason)
	return outbox.Command{}
}

func TestFramesWaitForAPortThatIsUnplugged(t *testing.T) {
	p := newPlant(t)
	on := frameOn(model.AlarmRaised, "ON ${deviceName}\r\n")
	on.UnsafeToRepeat = true
	p.save(p.mill, on)
	p.save(p.mill, frameOn(model.AlarmCleared, "OFF\r\n"))
	for _, change := range []model.AlarmChange{model.AlarmRaised, model.AlarmEscalated, model.AlarmCleared} {
		p.dispatch(change, p.cause())
	}
	p.await(outbox.Queued, "port siren is unavailable")
	p.cable.Plug()
	p.cable.Expect("ON kiln-02\r\nOFF\r\n")
	sent := p.await(outbox.Sent, "")
	if string(sent.Body) != `{"port":"siren","text":"ON kiln-02\r\n"}` || sent.ExpirationTime-sent.CreatedTime != 60_000 {
		t.Errorf("sent %+v, with the body %s; want the frame and a minute to live", sent, sent.Body)
	}
}

func TestCallGoesThroughTheGatewayAfterARestart(t *testing.T) {
	p := newPlant(t)
	stop := action.Action{Name: "Stop", AlarmType: "Overheat", On: model.AlarmRaised}
	stop.RPC = &action.RPC{Method: "other"}
	p.save(p.quarry, stop)
	stop.RPC = &action.RPC{Method: "stop", Params: json.RawMessage(`{"why": "${severity}", "ramp": 9007199254740993}`)}
	p.save(p.mill, stop)
	p.stop()
	p.start()

	cause := p.cause()
	cause.Sender = uuid.New()
	p.dispatch(model.AlarmRaised, cause)
	p.await(outbox.Sent, "")
	want := model.RPC{
		DeviceID: p.kiln.ID, DeviceName: "kiln-02", Gateway: cause.Sender,
		RequestID: 1, Method: "stop", Params: json.RawMessage(`{"why":"MAJOR","ramp":9007199254740993}`),
	}
	if diff := cmp.Diff(want, <-p.calls); diff != "" {
		t.Error(diff)
	}
}

func TestValueCannotMakeASecondFrame(t *testing.T) {
	p := newPlant(t)
	p.cable.Plug()
	p.save(p.mill, frameOn(model.AlarmRaised, "SHOW ${value.note}\n"))
	p.save(p.mill, frameOn(model.AlarmRaised, "ON\n"))
	cause := p.cause()
	cause.Readings = []model.Reading{{Key: "note", Value: model.String("hot\nOFF")}}
	notes := p.dispatch(model.AlarmRaised, cause)
	if len(notes) != 1 || !strings.HasPrefix(notes[0], `action "Siren": ${value.note} holds a control character`) {
		t.Errorf("notes %q; want one that names the action and the value", notes)
	}
	p.await(outbox.Failed, "control character")
	p.cable.Expect("ON\n")
}

func TestGrantIsCheckedOnSaveAndOnUse(t *testing.T) {
	p := newPlant(t)
	if _, err := p.Save(t.Context(), p.quarry, frameOn(model.AlarmRaised, "ON")); !errors.Is(err, model.ErrInvalid) {
		t.Errorf("Save() with another tenant's port = %v; want ErrInvalid", err)
	}
	p.save(p.mill, frameOn(model.AlarmRaised, "ON"))
	p.stop()
	p.start("Quarry")
	p.save(p.quarry, frameOn(model.AlarmRaised, "ON"))
	p.dispatch(model.AlarmRaised, p.cause())
	p.await(outbox.Failed, `no port named "siren" is granted`)

	page, err := p.outbox.List(t.Context(), outbox.Filter{TenantID: p.quarry.TenantID}, db.PageLink{PageSize: 9})
	if err != nil || len(page.Data) != 0 {
		t.Errorf("the other tenant lists %v, %v; want no command", page.Data, err)
	}
}

func TestBadActionsNameTheField(t *testing.T) {
	p := newPlant(t)
	call := func(method, params string) func(*action.Action) {
		return func(a *action.Action) { a.Serial, a.RPC = nil, &action.RPC{Method: method, Params: []byte(params)} }
	}
	for want, spoil := range map[string]func(*action.Action){
		"name is missing":            func(a *action.Action) { a.Name = "" },
		"alarmType must":             func(a *action.Action) { a.AlarmType = "a\x00" },
		`on is "raised"`:             func(a *action.Action) { a.On = "raised" },
		"lifetimeMs":                 func(a *action.Action) { a.LifetimeMs = -1 },
		"give exactly one":           func(a *action.Action) { a.RPC = &action.RPC{Method: "stop"} },
		"give exactly one of rpc":    func(a *action.Action) { a.Serial = nil },
		"serial.text is missing":     func(a *action.Action) { a.Serial.Text = "" },
		"serial.text has the":        func(a *action.Action) { a.Serial.Text = "${name}" },
		"no port named":              func(a *action.Action) { a.Serial.Port = p.cable.Path },
		"rpc.method is missing":      call("", "{}"),
		"rpc.method cannot":          call("${severity}", "{}"),
		"rpc.params is not JSON":     call("stop", "{"),
		"rpc.params has the unknown": call("stop", `["${name}"]`),
	} {
		bad := frameOn(model.AlarmRaised, "ON")
		spoil(&bad)
		if _, err := p.Save(t.Context(), p.mill, bad); !errors.Is(err, model.ErrInvalid) || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("Save() = %v; want %s", err, want)
		}
	}
}

func TestChangesHoldAtOnceAndAreAudited(t *testing.T) {
	p, ctx := newPlant(t), t.Context()
	wantNames := func(want ...string) {
		t.Helper()
		commands, _ := p.Commands(overheat(model.AlarmRaised), p.cause())
		var got []string
		for _, command := range commands {
			got = append(got, command.Name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("commands of %q; want %q", got, want)
		}
	}
	first := p.save(p.mill, frameOn(model.AlarmRaised, "1"))
	p.save(p.mill, frameOn(model.AlarmRaised, "2"))
	first.Name, first.Serial, first.RPC = "Stop", nil, &action.RPC{Method: "stop"}
	p.save(p.mill, first)
	wantNames("Stop", "Siren")
	if got, err := p.Get(ctx, p.mill, first.ID); err != nil || got.Serial != nil || string(got.RPC.Params) != "{}" {
		t.Errorf("Get() = %+v, %v; want only the call", got, err)
	}

	_, getErr := p.Get(ctx, p.quarry, first.ID)
	_, saveErr := p.Save(ctx, p.quarry, first)
	for _, err := range []error{getErr, saveErr, p.Delete(ctx, p.quarry, first.ID)} {
		if !errors.Is(err, model.ErrForbidden) {
			t.Errorf("another tenant got %v; want ErrForbidden", err)
		}
	}

	p.must(p.Delete(ctx, p.mill, first.ID))
	wantNames("Siren")
	if _, err := p.Save(ctx, p.mill, first); !errors.Is(err, model.ErrNotFound) {
		t.Errorf("Save() of a deleted action = %v; want ErrNotFound", err)
	}
	var log []string
	p.must(p.database.Read(ctx).Table("audit_log").Where("entity_id = ?", first.ID).Order("id").Pluck("action_type", &log).Error)
	if want := []string{"ADDED", "UPDATED", "DELETED"}; !slices.Equal(log, want) {
		t.Errorf("audit log %q; want %q", log, want)
	}
}
