package cmd

import (
	"fmt"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/millrace/millrace/internal/app/apptest"
)

func TestPersistentCallsSurviveSIGKILL(t *testing.T) {
	t.Parallel()
	p := startProcess(t, nil)
	valve := p.AddDevice("valve-03", "default")
	queue := func(method string, expiry time.Time) (status func() string) {
		body := fmt.Sprintf(`{"method":%q,"params":{},"persistent":true,"expirationTime":%d}`, method, expiry.UnixMilli())
		id := apptest.Call[struct{ RPCID string }](p.Server, "POST /api/rpc/twoway/"+valve.ID, body).RPCID
		return func() string {
			return apptest.Call[struct{ Status string }](p.Server, "GET /api/rpc/persistent/"+id, "").Status
		}
	}
	lasting, brief := queue("open", time.Now().Add(10*time.Minute)), queue("close", time.Now().Add(2*time.Second))
	p.kill()
	p.start()
	apptest.Eventually(t, "the brief call has expired", func() bool { return brief() == "EXPIRED" })
	if status := lasting(); status != "QUEUED" {
		t.Fatalf("the call to an absent device is %s", status)
	}

	calls := valve.Listen()
	next := func(method string) paho.Message {
		apptest.Eventually(t, "a call comes", func() bool { return len(calls) > 0 })
		call := <-calls
		if want := fmt.Sprintf(`{"method":%q,"params":{}}`, method); string(call.Payload()) != want {
			t.Fatalf("the device got %s, want %s", call.Payload(), want)
		}
		return call
	}
	if topic := next("open").Topic(); topic != "v1/devices/me/rpc/request/1" {
		t.Errorf("the call came on %s", topic)
	}
	valve.Publish("v1/devices/me/rpc/response/1", `{"open":true}`)
	p.kill()
	p.start()
	if statuses := lasting() + " " + brief(); statuses != "SUCCESSFUL EXPIRED" {
		t.Errorf("after an acknowledged reply and a kill the calls are %s", statuses)
	}

	calls = valve.Listen()
	queue("read", time.Now().Add(time.Minute))
	if topic := next("read").Topic(); topic == "v1/devices/me/rpc/request/1" || topic == "v1/devices/me/rpc/request/2" {
		t.Errorf("a request id was used again: %s", topic)
	}
}
