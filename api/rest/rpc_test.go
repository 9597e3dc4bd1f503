package rest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// parrot is a device that replies with the name of the method, unless that is "ignore".
type parrot struct{ f *fixture }

func (p parrot) Call(ctx context.Context, call model.RPC, written func()) error {
	written()
	if call.Method == "ignore" {
		return nil
	}
	return p.f.Calls.Reply(ctx, call.DeviceID, call.RequestID, []byte(call.Method))
}

func TestLightweightCalls(t *testing.T) {
	f := newFixture(t)
	pump := f.addDevice(entity.Device{Name: "pump"}).ID
	f.Calls.Listen(pump, parrot{f})
	for _, form := range callForms {
		oneWay, twoWay := fmt.Sprintf("POST %s/oneway/%s", form.prefix, pump), fmt.Sprintf("POST %s/twoway/%s", form.prefix, pump)
		answer := f.admin.send(twoWay, `{"method":"[9007199254740993, 1.0]","params":null,"retries":null,"timeout":1}`).want(200)
		if answer.Body.String() != "[9007199254740993, 1.0]" || answer.Header().Get("Content-Type") != jsonType {
			t.Errorf("the reply is %s, as %s", answer.Body, answer.Header().Get("Content-Type"))
		}
		if answer := f.admin.send(oneWay, `{"method":"ignore","params":{}}`).want(200); answer.Body.Len() > 0 {
			t.Errorf("a one-way call is answered with %s", answer.Body)
		}
		if answer := f.stranger.send(twoWay, `{"method":"1"}`).want(403); !strings.HasPrefix(answer.Body.String(), "You don't") {
			t.Errorf("the error %s is not bare", answer.Body)
		}
		f.run([]exchange{
			{f.admin, twoWay, `{"method":"no JSON"}`, 406, "not JSON"},
			{f.admin, twoWay, `{"params":1}`, 400, "method"},
			{f.admin, twoWay, `{"method":" "}`, 400, "method is required"},
			{f.admin, twoWay, `{"method":"a\u0000"}`, 400, "NUL"},
			{f.admin, twoWay, `{"method":`, 400, ""},
			{f.admin, twoWay, `{"method":"1","retries":-1}`, 400, "retries"},
			{f.admin, twoWay, `{"method":"1","requestUUID":"7"}`, 400, "requestUUID"},
			{f.admin, twoWay, `{"method":"1","params":"` + strings.Repeat("x", 64<<10) + `"}`, 400, "params has 65538 bytes"},
			{f.admin, twoWay, `{"method":"1","timeout":9000000000000000000}`, 200, "1"},
			{f.admin, "POST " + form.prefix + "/oneway/" + uuid.NewString(), `{"method":"1"}`, 404, ""},
			{f.customerUser, oneWay, `{"method":"1"}`, 403, ""},
		})
	}
	for path, statuses := range map[string][2]int{"rpc": {504, 504}, "plugins/rpc": {409, 408}} {
		line := fmt.Sprintf("POST /api/%s/twoway/%s", path, pump)
		f.admin.send(line, `{"method":"1","expirationTime":1}`).want(statuses[0])
		f.admin.send(line, fmt.Sprintf(`{"method":"ignore","expirationTime":%d}`, time.Now().UnixMilli()+500)).want(statuses[1])
	}
}

func TestPersistentCalls(t *testing.T) {
	f := newFixture(t)
	pump, id := f.addDevice(entity.Device{Name: "pump", CustomerID: f.customer}).ID.String(), uuid.NewString()
	call, one, list := "POST /api/rpc/twoway/"+pump, " /api/rpc/persistent/"+id, "GET /api/rpc/persistent/device/"+pump+"?pageSize=1&page=0"
	request := `{"method":"set","params":{"rpm": 9},"persistent":true,"retries":9,"expirationTime":4102444800000,"additionalInfo":{"by":"me"},"requestUUID":"` + id + `"}`
	f.run([]exchange{
		{f.customerUser, call, request, 200, `{"rpcId":"` + id + `"}`},
		{f.admin, call, request, 400, "requestUUID"},
		{f.admin, call, `{"method":"late","persistent":true,"expirationTime":1}`, 504, ""},
		{f.customerUser, "GET" + one, "", 200, `{"id":{"entityType":"RPC","id":"` + id + `"},`},
		{f.admin, "GET" + one, "", 200, `"oneway":false,"expirationTime":4102444800000,"body":{"method":"set","params":"{\"rpm\":9}"},"persisted":true,"retries":5},"response":null,"additionalInfo":{"by":"me"}}`},
		{f.stranger, "GET" + one, "", 403, ""},
		{f.customerUser, list, "", 200, `"status":"QUEUED"`},
		{f.admin, list + "&sortProperty=createdTime&sortOrder=DESC", "", 200, `"status":"EXPIRED"`},
		{f.admin, list + "&rpcStatus=EXPIRED", "", 200, `"totalElements":1`},
		{f.admin, list + "&textSearch=LAT", "", 200, `"totalElements":1`},
		{f.admin, list + "&rpcStatus=DELETED", "", 400, "rpcStatus"},
		{f.stranger, list, "", 403, ""},
		{f.customerUser, "DELETE" + one, "", 403, ""},
		{f.stranger, "DELETE" + one, "", 403, ""},
		{f.admin, "DELETE" + one, "", 200, ""},
		{f.admin, "GET" + one, "", 404, ""},
	})
}
