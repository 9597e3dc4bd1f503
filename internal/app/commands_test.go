package app_test

import (
	"fmt"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/auth"
)

// addBelt gives a device that is called with "stop" when it overheats.
func (p *plant) addBelt() *apptest.Device {
	p.AddProfile("belts", "", apptest.Overheat)
	p.Expect("POST /api/action", `{"name":"stop","alarmType":"Overheat","on":"RAISED","lifetimeMs":600000,"rpc":{"method":"stop","params":{}}}`, 200)
	return p.AddDevice("belt", "belts")
}

func TestCommandsAndCallsNeverShareARequestID(t *testing.T) {
	p := newPlant(t)
	belt, id := p.addBelt(), 0
	for range 2 {
		c := p.dialMQTT(belt, "", "v1/devices/me/rpc/request/+")
		gets := func(method string) {
			id++
			c.expect(fmt.Sprint("v1/devices/me/rpc/request/", id), fmt.Sprintf(`{"method":%q,"params":{}}`, method)).Ack()
		}
		p.Expect("POST /api/rpc/oneway/"+belt.ID, `{"method":"light","params":{}}`, 200)
		gets("light")
		c.send("v2/t", `{"temperature":20}`)
		c.send("v2/t", `{"temperature":90}`)
		gets("stop")
		p.queueCall(belt, "lasting")
		gets("lasting")
		c.send(fmt.Sprint("v1/devices/me/rpc/response/", id), "{}")
		p.restart()
	}
}

func TestACommandDoesNotFollowItsDeviceToAnotherTenant(t *testing.T) {
	p := newPlant(t)
	belt := p.addBelt()
	belt.Post(`{"temperature":90}`, 200)
	p.AwaitTraced()
	device := p.app.Entities.Directory.Device(uuid.MustParse(belt.ID))
	must(p.app.Entities.MoveDevice(t.Context(), auth.Internal(device.TenantID), device.ID, must(p.app.Entities.CreateTenant(t.Context(), "Brewery"))))
	calls := belt.Listen()
	apptest.Eventually(t, "the command has ended", func() bool { return len(p.column("SELECT id FROM command WHERE finished_time > 0")) > 0 })
	p.expectColumn("SELECT state || ': ' || error FROM command", "FAILED: the device has moved to another tenant")
	expect(t, "the calls that came", len(calls), 0)
}
