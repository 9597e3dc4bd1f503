package rest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/millrace/millrace/internal/entity"
)

func TestSocketsOutliveTheReadTimeoutFromAnyOrigin(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	const password = "a password for tests"
	if err := f.Auth.SetPassword(ctx, f.admin.user.Email, password); err != nil {
		t.Fatal(err)
	}
	token := must(f.Auth.Login(ctx, f.admin.user.Email, password, "")).Token
	command := `{"tsSubCmds":[{"cmdId":4,"entityType":"DEVICE","entityId":"` + f.addDevice(entity.Device{Name: "press"}).ID.String() + `"}]}`
	server := httptest.NewUnstartedServer(f.handler)
	server.Config.ReadHeaderTimeout, server.Config.ReadTimeout = time.Minute, 50*time.Millisecond
	server.Start()
	defer server.Close()

	for _, path := range []string{"/api/ws", "/api/ws/plugins/telemetry"} {
		f.anonymous.send("GET "+path, "").want(400, `"errorCode":31`, "Upgrade: websocket")
		options := &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {"https://example.com"}}}
		conn, _, err := websocket.Dial(ctx, server.URL+path+"?token="+token, options) //nolint:bodyclose // the library owns the body
		if err != nil {
			t.Fatal(err)
		}
		for began := time.Now(); time.Since(began) < 3*server.Config.ReadTimeout; {
			_ = conn.Write(ctx, websocket.MessageText, []byte(command)) // the read fails too
			if _, text, err := conn.Read(ctx); err != nil || !strings.Contains(string(text), `"subscriptionId":4,"errorCode":0`) {
				t.Fatalf("%s: %s, %v", path, text, err)
			}
		}
		_ = conn.Close(websocket.StatusNormalClosure, "")
	}
}
