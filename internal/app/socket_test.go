package app_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/millrace/millrace/internal/app/apptest"
)

func TestReportsReachSocketsAndLateOnesDoNot(t *testing.T) {
	p := newPlant(t)
	ctx, cancel := context.WithTimeout(t.Context(), apptest.Patience)
	defer cancel()
	const email, password = "Quarry@example.com", "a password for tests"
	if err := p.app.Auth.SetPassword(ctx, email, password); err != nil {
		t.Fatal(err)
	}
	token := must(p.app.Auth.Login(ctx, email, password, "")).Token
	subscribe := func(command string) *websocket.Conn {
		conn, _, err := websocket.Dial(ctx, "ws://"+p.HTTP+"/api/ws", nil) //nolint:bodyclose // the library owns the body
		if err == nil {
			err = conn.Write(ctx, websocket.MessageText, fmt.Appendf(nil, `{"authCmd":{"token":%q},"cmds":[%s]}`, token, command))
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.CloseNow() })
		return conn
	}
	hears := func(conn *websocket.Conn, format string, args ...any) {
		t.Helper()
		if _, text, err := conn.Read(ctx); !strings.Contains(string(text), fmt.Sprintf(format, args...)) {
			t.Fatalf("got %s, %v; want %s", text, err, fmt.Sprintf(format, args...))
		}
	}

	p.AddProfile("pumps", `{"limitMs":0}`, apptest.Overheat)
	pump, ts := p.AddDevice("pump-07", "pumps"), recently()
	follow := `{"type":"TIMESERIES","cmdId":1,"entityType":"DEVICE","entityId":"` + pump.ID + `"}`
	values, alarms := subscribe(follow), subscribe(`{"type":"ALARM_COUNT","cmdId":1,"query":{}}`)
	hears(values, `"data":{}`)
	hears(alarms, `"count":0`)
	pump.Report(at(ts, `"running":true`))
	hears(values, `"data":{"running":[[%d,"true"]]}`, ts)

	pump.Report(at(ts-3_600_000, `"running":false`))
	pump.HasHistory("running", "false true")
	hears(subscribe(follow), `"data":{"running":[[%d,"true"]]}`, ts)
	pump.Report(at(ts+1, `"temperature":90`))
	hears(values, `"data":{"temperature":[[%d,"90"]]}`, ts+1)
	hears(alarms, `"count":1`)

	p.stop()
	if _, _, err := values.Read(ctx); websocket.CloseStatus(err) != websocket.StatusGoingAway {
		t.Errorf("after the shutdown: %v", err)
	}
}
